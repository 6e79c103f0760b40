#pragma once

#include "abi.h"

namespace tenon::pjrt {

// The head of the chain of optional tables. Without those of layouts and shardings, jaxlib converts
// every program that it compiles to HLO, to read both from there.
const Extension* FirstExtension();

}  // namespace tenon::pjrt
