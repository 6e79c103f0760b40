// From the attributes of an HLO instruction to those of the StableHLO op.
#pragma once

#include "core/import/hlo/syntax.h"

namespace tenon::source::hlo {

// Leaves out hints and the computations that the instruction calls. An error stays in the scanner.
Dictionary TranslateAttributes(const Instruction& instruction, TextScanner& in, Module& module);

}  // namespace tenon::source::hlo
