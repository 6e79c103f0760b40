// Gives each register of a function one of the processor's, or else a place in the frame.
#pragma once

#include <array>
#include <vector>

#include "cpu/x86/machine.h"

namespace tenon::plugin::cpu::x86 {

struct Place {
  int8_t number = -1;   // Of the processor's register, if it has one.
  int32_t offset = -1;  // Otherwise in the frame, unless it is a constant.
};

struct Allocation {
  std::vector<Place> places;  // By register.
  // For each bank and moment, the processor's registers that hold nothing, as bits. There is one
  // for each operand that has none of its own.
  std::array<std::vector<uint32_t>, kBankCount> vacant;
};

// Registers that a move or an instruction's form would join become one.
Allocation Allocate(Function& function);

}  // namespace tenon::plugin::cpu::x86
