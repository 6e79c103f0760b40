#include "ptx/addresses.h"

#include <cstdio>

namespace cuda_standin::ptx {
namespace {

[[noreturn]] void BadAccess(const Warp& warp, int lane, CUresult code, Access access,
                            uint64_t address, uint64_t bytes, const std::string& why) {
  std::array<char, 80> text;
  std::snprintf(text.data(), text.size(),
                "%s of %lu bytes at 0x%lx: ", access == Access::kRead ? "read" : "write", bytes,
                address);
  warp.Fault(code, lane, text.data() + why);
}

Space SpaceOfGeneric(uint64_t address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParam}) {
    if ((address - WindowOf(space)) >> kWindowBits == 0) return space;
  }
  return Space::kGlobal;
}

void CheckAlignment(const Warp& warp, int lane, Access access, uint64_t address, uint64_t bytes) {
  if ((address & (bytes - 1)) == 0) return;
  BadAccess(warp, lane, CUDA_ERROR_MISALIGNED_ADDRESS, access, address, bytes, "misaligned");
}

// Memory that a lane can reach; a lane's own frame lies `lane_stride` times its index further.
struct Reach {
  Region region;
  size_t lane_stride = 0;
  bool is_shared = false;
};

Region GlobalRegion(const Warp& warp, int lane, Access access, uint64_t address, uint64_t bytes) {
  Block& block = *warp.block;
  for (const Region& region : block.regions) {
    if (region.Holds(address, bytes)) return region;
  }
  try {
    return block.regions.emplace_back(block.find_region(address, bytes));
  } catch (const Error& error) {
    BadAccess(warp, lane, error.code, access, address, bytes, error.message);
  }
}

Reach FindReach(const Warp& warp, int lane, Space space, Access access, uint64_t address,
                uint64_t bytes) {
  uint64_t window = 0;
  if (space == Space::kGeneric) {
    space = SpaceOfGeneric(address);
    window = WindowOf(space);
  }
  if (space == Space::kGlobal) return {GlobalRegion(warp, lane, access, address, bytes)};
  Block& block = *warp.block;
  Reach reach;
  const char* name = "parameter";
  if (space == Space::kShared) {
    reach = {{window, block.shared.size(), block.shared.data()}, 0, true};
    name = "shared";
  } else if (space == Space::kLocal) {
    reach = {{window, block.kernel.local_bytes, warp.local}, block.kernel.local_bytes};
    name = "local";
  } else if (access == Access::kRead) {
    const std::vector<std::byte>& parameters = block.launch.parameters;
    reach = {{window, parameters.size(), const_cast<std::byte*>(parameters.data())}};
  }
  if (!reach.region.Holds(address, bytes)) {
    BadAccess(
        warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS, access, address, bytes,
        "outside the " + std::to_string(reach.region.bytes) + " bytes of " + name + " memory");
  }
  return reach;
}

// Whether all the lanes make aligned accesses within the region.
bool AllInside(const uint64_t* bases, uint64_t offset, Mask mask, const Region& region,
               uint64_t bytes) {
  const uint64_t last = region.bytes - bytes;
  uint64_t bad = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t address = bases[lane] + offset;
    const uint64_t start = address - region.address;
    const uint64_t counts = (mask & kLaneBits[lane]) != 0 ? ~uint64_t{0} : 0;
    bad |= ((start | (last - start)) >> 63 | (address & (bytes - 1))) & counts;
  }
  return bad == 0;
}

}  // namespace

std::byte* ResolveOne(const Warp& warp, int lane, Space space, uint64_t address, uint64_t bytes,
                      uint64_t alignment) {
  CheckAlignment(warp, lane, Access::kRead, address, alignment);
  const Region region = FindReach(warp, lane, space, Access::kRead, address, bytes).region;
  return region.host + (address - region.address);
}

void RecordSharedAccess(const Warp& warp, const SharedAccess& access) {
  const auto [lane, why] = warp.block->races.Record(access);
  if (lane < 0) return;
  BadAccess(warp, lane, CUDA_ERROR_LAUNCH_FAILED, access.kind, access.offsets[lane], access.bytes,
            std::string("race in shared memory: ") + why);
}

void Resolve(const Instruction& instruction, const Warp& warp, Mask mask, Access access,
             uint64_t bytes, Pointers& pointers, Receiver receiver) {
  const auto* const bases = warp.Lanes<uint64_t>(instruction.operands[kAddressOperand]);
  const uint64_t offset = instruction.immediate;
  while (mask != 0) {
    const int first = std::countr_zero(mask);
    CheckAlignment(warp, first, access, bases[first] + offset, bytes);
    const auto [region, lane_stride, is_shared] =
        FindReach(warp, first, instruction.space, access, bases[first] + offset, bytes);
    const Mask lanes = AllInside(bases, offset, mask, region, bytes) ? mask : Mask{1} << first;
    const uint64_t shift = offset - region.address;
    if (lanes == kAllLanes && lane_stride == 0) {
      for (int lane = 0; lane < kWarpSize; ++lane)
        pointers[lane] = region.host + (bases[lane] + shift);
    } else {
      ForEachLane(lanes, [&, host = region.host, stride = lane_stride](int lane) {
        pointers[lane] = host + (bases[lane] + shift) + lane * stride;
      });
    }
    if (is_shared) {
      SharedAccess shared{access, warp.index, lanes, static_cast<uint32_t>(bytes), receiver};
      for (int lane = 0; lane < kWarpSize; ++lane) shared.offsets[lane] = bases[lane] + shift;
      RecordSharedAccess(warp, shared);
    }
    mask &= ~lanes;
  }
}

}  // namespace cuda_standin::ptx
