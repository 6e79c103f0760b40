// The state that instructions work on.
#pragma once

#include <bit>
#include <memory>

#include "error.h"
#include "ptx/kernel.h"
#include "ptx/race_detector.h"

namespace cuda_standin::ptx {

inline constexpr Mask kAllLanes = ~Mask{0};
inline constexpr uint32_t kNarrowBytes = kWarpSize * sizeof(uint32_t);
inline constexpr uint32_t kWideBytes = kWarpSize * sizeof(uint64_t);

// The registers at the start of a register file. Those with x, y and z take three places.
enum SpecialRegister : uint32_t {
  kThreadIndex = 0,
  kBlockIndex = 3,
  kBlockExtent = 6,
  kGridExtent = 9,
  kLaneIndex = 12,
  kWarpIndex,
  kDynamicSharedBytes,
  kSpecialRegisterCount
};

// Where a state space other than global memory appears among generic addresses. No host pointer
// and no allocation lies there.
inline constexpr int kWindowBits = 32;
constexpr uint64_t WindowOf(Space space) {
  if (space == Space::kGeneric || space == Space::kGlobal) return 0;
  return (uint64_t{0x7FFF0000} + static_cast<uint64_t>(space)) << kWindowBits;
}

// What the warps of the running block share.
struct Block {
  const Kernel& kernel;
  const Launch& launch;
  FindRegion find_region;
  std::vector<std::byte> shared;
  RaceDetector races;
  Extent index{};
  std::vector<Region> regions;  // The allocations that this launch has touched.
};

// Lanes of a warp that are at the same instruction.
struct LaneGroup {
  uint32_t pc;
  Mask lanes;
};

// A cp.async of one warp, for the lanes that have not yet waited for it.
struct PendingCopy {
  SharedAccess destination;
  std::array<const std::byte*, kWarpSize> sources;
  std::array<uint8_t, kWarpSize> source_bytes;
  std::array<uint32_t, kWarpSize> groups;
};

struct Warp {
  Block* block = nullptr;
  uint32_t index = 0;
  std::byte* registers = nullptr;
  std::byte* local = nullptr;  // One frame after another, by lane.

  uint32_t pc = 0;  // Of the instruction after the running one.
  Mask active = 0;
  Mask live = 0;                  // Lanes that have not exited.
  std::vector<LaneGroup> parked;  // Ready to run, by falling pc.
  uint32_t lowest_parked = ~0U;
  std::vector<LaneGroup> stalled;  // Waiting for other lanes at a shuffle or the like.
  LaneGroup at_barrier{};

  std::vector<PendingCopy> copies;
  std::array<uint32_t, kWarpSize> committed_groups{};

  template <typename T>
  T* Lanes(uint32_t offset) const {
    return reinterpret_cast<T*>(registers + offset);
  }

  // The lanes in which a predicate holds.
  Mask Ballot(uint32_t predicate) const;

  // Takes lanes out of the active ones, to go on at `target` when that is the lowest pc.
  void Park(Mask lanes, uint32_t target);

  // Throws a fault of the running instruction.
  [[noreturn]] void Fault(CUresult code, int lane, const std::string& message) const;
};

// An instruction that lanes execute together has their member mask as this operand.
inline constexpr int kMembersOperand = 5;

// Returns the lanes that execute the instruction together, or none while members are missing.
Mask Converge(const Instruction& instruction, Warp& warp, Mask mask);

template <typename Visit>
inline void ForEachLane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

inline constexpr std::array<Mask, kWarpSize> kLaneBits = [] {
  std::array<Mask, kWarpSize> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

}  // namespace cuda_standin::ptx
