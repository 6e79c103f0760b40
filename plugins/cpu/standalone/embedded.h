// The parts that are the same in every standalone library.
#pragma once

#include <string_view>

namespace tenon::plugin::cpu {

std::string_view SharedHeader();  // The text of shared.h.
std::string_view PoolObject();
std::string_view WalkerObject();
std::string_view WalkerSymbol();

}  // namespace tenon::plugin::cpu
