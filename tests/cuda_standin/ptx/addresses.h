// Checks the addresses that lanes use, and finds the host memory behind them.
#pragma once

#include "ptx/warp.h"

namespace cuda_standin::ptx {

using Pointers = std::array<std::byte*, kWarpSize>;

// The data of an access come first among its operands, and the address after them.
inline constexpr int kAddressOperand = 4;

// Resolves the instruction's address in each lane of `mask`, and looks for races.
void Resolve(const Instruction& instruction, const Warp& warp, Mask mask, Access access,
             uint64_t bytes, Pointers& pointers, Receiver receiver = Receiver::kLane);

// Resolves one lane's read, of any space but the local one. It looks for no race.
std::byte* ResolveOne(const Warp& warp, int lane, Space space, uint64_t address, uint64_t bytes,
                      uint64_t alignment);

// Throws the fault if the access races with an earlier one.
void RecordSharedAccess(const Warp& warp, const SharedAccess& access);

}  // namespace cuda_standin::ptx
