// Schedules blocks, warps and lanes in the orders most likely to expose a missing barrier.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "ptx/warp.h"

namespace cuda_standin::ptx {
namespace {

Extent Delinearize(uint64_t index, const Extent& extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

std::string ToString(const Extent& index) {
  return "(" + std::to_string(index[0]) + "," + std::to_string(index[1]) + "," +
         std::to_string(index[2]) + ")";
}

// Runs the lanes with the lowest pc first, so that they catch up with the others.
void RunAsFarAsPossible(Warp& warp) {
  const Instruction* const code = warp.block->kernel.code.data();
  while (true) {
    if (warp.active == 0 || warp.pc >= warp.lowest_parked) [[unlikely]] {
      warp.Park(warp.active, warp.pc);
      if (warp.parked.empty()) break;
      warp.pc = warp.parked.back().pc;
      warp.active = warp.parked.back().lanes;
      warp.parked.pop_back();
      warp.lowest_parked = warp.parked.empty() ? ~0U : warp.parked.back().pc;
    }
    const Instruction& instruction = code[warp.pc++];
    Mask mask = warp.active;
    if (instruction.guarded) {
      const Mask holds = warp.Ballot(instruction.guard);
      mask &= instruction.guard_negated ? ~holds : holds;
      if (mask == 0) continue;
    }
    instruction.handler(instruction, warp, mask);
  }
  if (!warp.stalled.empty()) {
    warp.pc = warp.stalled[0].pc + 1;
    warp.Fault(CUDA_ERROR_LAUNCH_FAILED, std::countr_zero(warp.stalled[0].lanes),
               "some lanes of the member mask never arrive");
  }
}

class GridRunner {
 public:
  GridRunner(const Kernel& kernel, const Launch& launch, FindRegion find_region)
      : block_{kernel, launch, find_region, std::vector<std::byte>(SharedBytes(kernel, launch)),
               RaceDetector(SharedBytes(kernel, launch), kernel.shared_granule)},
        threads_(launch.block[0] * launch.block[1] * launch.block[2]),
        warps_((threads_ + kWarpSize - 1) / kWarpSize),
        thread_indices_(warps_.size() * 3 * kWarpSize) {
    for (uint32_t thread = 0; thread < threads_; ++thread) {
      const Extent index = Delinearize(thread, launch.block);
      for (int axis = 0; axis < 3; ++axis) {
        thread_indices_[(thread / kWarpSize * 3 + axis) * kWarpSize + thread % kWarpSize] =
            index[axis];
      }
    }
  }

  void RunBlock(const Extent& index) {
    block_.index = index;
    std::fill(block_.shared.begin(), block_.shared.end(), std::byte{kPoison});
    block_.races.OnBlockStart();
    uint32_t phase = 0;
    do {
      block_.races.OnBlockBarrier();
      // The direction changes without a period, so that no loop sees only one.
      const bool descending = std::popcount(phase) % 2 == 0;
      for (uint32_t i = 0; i < warps_.size(); ++i) {
        const uint32_t warp = descending ? warps_.size() - 1 - i : i;
        if (phase == 0) Start(warp);
        RunAsFarAsPossible(warps_[warp]);
        if (warps_[warp].live == 0) free_files_.push_back(warps_[warp].registers);
      }
      ++phase;
    } while (ReleaseBarrier());
  }

 private:
  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };

  static size_t SharedBytes(const Kernel& kernel, const Launch& launch) {
    return launch.dynamic_shared_bytes == 0
               ? kernel.shared_bytes
               : kernel.dynamic_shared_start + launch.dynamic_shared_bytes;
  }

  static void SetSpecial(const Warp& warp, uint32_t special, uint32_t value) {
    std::fill_n(warp.Lanes<uint32_t>(special * kNarrowBytes), kWarpSize, value);
  }

  Mask LanesOf(uint32_t warp) const {
    const uint32_t threads = threads_ - warp * kWarpSize;
    return threads >= kWarpSize ? kAllLanes : (Mask{1} << threads) - 1;
  }

  // A warp that has exited passes its register file on, which keeps the file in the cache.
  void GiveRegisterFile(Warp& warp) {
    if (!free_files_.empty()) {
      warp.registers = free_files_.back();
      free_files_.pop_back();
      return;
    }
    const Kernel& kernel = block_.kernel;
    const size_t lines =
        (kernel.register_file_bytes + kernel.local_bytes * kWarpSize) / sizeof(CacheLine) + 1;
    files_.push_back(std::make_unique_for_overwrite<CacheLine[]>(lines));
    warp.registers = reinterpret_cast<std::byte*>(files_.back().get());
    std::memset(warp.registers, kPoison, kernel.register_file_bytes);
    for (const auto& [place, bits] : kernel.constants) {
      if (place.wide) {
        std::fill_n(warp.Lanes<uint64_t>(place.offset), kWarpSize, bits);
      } else {
        std::fill_n(warp.Lanes<uint32_t>(place.offset), kWarpSize, bits);
      }
    }
    for (int axis = 0; axis < 3; ++axis) {
      SetSpecial(warp, kBlockExtent + axis, block_.launch.block[axis]);
      SetSpecial(warp, kGridExtent + axis, block_.launch.grid[axis]);
    }
    SetSpecial(warp, kDynamicSharedBytes, block_.launch.dynamic_shared_bytes);
    auto* const lanes = warp.Lanes<uint32_t>(kLaneIndex * kNarrowBytes);
    std::iota(lanes, lanes + kWarpSize, 0);
  }

  void Start(uint32_t index) {
    Warp& warp = warps_[index];
    warp.block = &block_;
    warp.index = index;
    warp.pc = 0;
    warp.active = warp.live = LanesOf(index);
    warp.copies.clear();
    GiveRegisterFile(warp);
    warp.local = warp.registers + block_.kernel.register_file_bytes;
    std::memset(warp.local, kPoison, block_.kernel.local_bytes * kWarpSize);
    std::copy_n(&thread_indices_[index * 3 * kWarpSize], 3 * kWarpSize,
                warp.Lanes<uint32_t>(kThreadIndex * kNarrowBytes));
    for (int axis = 0; axis < 3; ++axis) SetSpecial(warp, kBlockIndex + axis, block_.index[axis]);
    SetSpecial(warp, kWarpIndex, index);
  }

  // Returns false if the block has finished.
  bool ReleaseBarrier() {
    const auto waiting =
        std::find_if(warps_.begin(), warps_.end(), [](const Warp& warp) { return warp.live != 0; });
    if (waiting == warps_.end()) return false;
    const uint32_t pc = waiting->at_barrier.pc;
    for (Warp& warp : warps_) {
      warp.pc = pc;
      const Mask missing = LanesOf(warp.index) & ~(warp.at_barrier.pc == pc ? warp.live : 0);
      if (missing != 0) {
        warp.Fault(CUDA_ERROR_LAUNCH_FAILED, std::countr_zero(missing),
                   "the thread never arrives at this barrier");
      }
      warp.active = warp.live;
      warp.at_barrier = {};
    }
    return true;
  }

  Block block_;
  uint32_t threads_;
  std::vector<Warp> warps_;
  std::vector<uint32_t> thread_indices_;  // By warp, axis and lane.
  std::vector<std::unique_ptr<CacheLine[]>> files_;
  std::vector<std::byte*> free_files_;
};

}  // namespace

Mask Warp::Ballot(uint32_t predicate) const {
  const auto* const values = Lanes<uint32_t>(predicate);
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= -(values[lane] & 1) & kLaneBits[lane];
  return mask;
}

void Warp::Park(Mask lanes, uint32_t target) {
  if (lanes == 0) return;
  active &= ~lanes;
  const auto place = std::find_if(parked.begin(), parked.end(),
                                  [&](const LaneGroup& group) { return group.pc <= target; });
  if (place != parked.end() && place->pc == target) {
    place->lanes |= lanes;
  } else {
    parked.insert(place, {target, lanes});
  }
  lowest_parked = parked.back().pc;
}

void Warp::Fault(CUresult code, int lane, const std::string& message) const {
  throw Error{code, "kernel " + block->kernel.name + ", PTX line " +
                        std::to_string(block->kernel.code[pc - 1].line) + ", block " +
                        ToString(block->index) + ", thread " +
                        ToString(Delinearize(index * kWarpSize + lane, block->launch.block)) +
                        ": " + message};
}

void Run(const Kernel& kernel, const Launch& launch, FindRegion find_region) {
  GridRunner runner(kernel, launch, find_region);
  const uint64_t blocks = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  // The odd blocks downwards and then the even ones: neither neighbour reliably comes first.
  for (const uint64_t parity : {1, 0}) {
    for (uint64_t pair = (blocks + 1 - parity) / 2; pair-- > 0;) {
      runner.RunBlock(Delinearize(2 * pair + parity, launch.grid));
    }
  }
}

}  // namespace cuda_standin::ptx
