// Programs as files hold them. Ops and attributes go by name, so that their tables may change.
#pragma once

#include <vector>

#include "core/ir/program.h"
#include "core/store/codec.h"

namespace tenon::store {

// Each graph once, after those of its ops. `main` is the last.
std::vector<const Graph*> GraphsOf(const Graph& main);

// For a program as read, and not yet partitioned. Decoding checks all that reading does.
void Fields(Encoder& encoder, const Program& program);
void Fields(Decoder& decoder, Program& program);

}  // namespace tenon::store
