// cp.async and its groups. A copy happens as late as it may: when its thread waits for it.
#include <algorithm>
#include <cstring>

#include "ptx/addresses.h"
#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

// Operands: the source's address and how many of its bytes count. `count` is the copy's size.
void StartCopy(const Instruction& instruction, Warp& warp, Mask mask) {
  const uint32_t bytes = instruction.count;
  Pointers destinations;
  Resolve(instruction, warp, mask, Access::kWrite, bytes, destinations);
  PendingCopy copy{{Access::kWrite, warp.index, mask, bytes, Receiver::kLane}};
  copy.groups = warp.committed_groups;
  ForEachLane(mask, [&](int lane) {
    const uint64_t source = warp.Lanes<uint64_t>(instruction.operands[0])[lane];
    const uint32_t source_bytes = warp.Lanes<uint32_t>(instruction.operands[1])[lane];
    if (source_bytes > bytes) {
      warp.Fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "src-size is larger than cp-size");
    }
    if (source_bytes != 0) {
      copy.sources[lane] = ResolveOne(warp, lane, Space::kGlobal, source, source_bytes, bytes);
    }
    copy.source_bytes[lane] = source_bytes;
    copy.destination.offsets[lane] = destinations[lane] - warp.block->shared.data();
    std::memset(destinations[lane], kPoison, bytes);
  });
  warp.block->races.SetInFlight(copy.destination, true);
  warp.copies.push_back(copy);
}

void Land(const PendingCopy& copy, Warp& warp, Mask lanes) {
  SharedAccess landing = copy.destination;
  landing.lanes = lanes;
  warp.block->races.SetInFlight(landing, false);
  RecordSharedAccess(warp, landing);
  ForEachLane(lanes, [&](int lane) {
    std::byte* const destination = &warp.block->shared[landing.offsets[lane]];
    std::fill(std::copy_n(copy.sources[lane], copy.source_bytes[lane], destination),
              destination + landing.bytes, std::byte{0});
  });
}

void CommitGroup(const Instruction&, Warp& warp, Mask mask) {
  ForEachLane(mask, [&](int lane) { ++warp.committed_groups[lane]; });
}

// `immediate` is how many of a thread's newest groups may stay pending.
void WaitForGroups(const Instruction& instruction, Warp& warp, Mask mask) {
  for (PendingCopy& copy : warp.copies) {
    Mask due = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t age = warp.committed_groups[lane] - copy.groups[lane];
      due |= age > instruction.immediate ? kLaneBits[lane] : 0;
    }
    due &= mask & copy.destination.lanes;
    if (due != 0) Land(copy, warp, due);
    copy.destination.lanes &= ~due;
  }
  std::erase_if(warp.copies, [](const PendingCopy& copy) { return copy.destination.lanes == 0; });
}

int64_t Literal(Decoder& d, size_t index) {
  if (d.operand(index).kind != Operand::kNumber) d.Fail("expected a number");
  return static_cast<int64_t>(LiteralBits(d.operand(index), kB32, 0));
}

// The last operand is optional, and is either src-size or the predicate ignore-src.
Value SourceBytes(Decoder& d, int64_t bytes) {
  if (d.operand_count() < 4) return d.Constant(bytes);
  if (!d.IsPredicate(d.operand(3))) return d.Source(3, kB32);
  return Map(
      d, [](uint32_t ignore, uint32_t all) { return (ignore & 1) != 0 ? 0 : all; },
      d.Source(3, kPred), d.Constant(bytes));
}

void DecodeCopy(Decoder& d) {
  const bool bypasses_l1 = d.Take("cg");
  d.Check((bypasses_l1 || d.Take("ca")) && d.TakeSpace() == Space::kShared && d.Take("global"));
  d.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  const Operand& destination = d.operand(0);
  const Operand& source = d.operand(1);
  d.Check(destination.kind == Operand::kAddress && source.kind == Operand::kAddress);
  const int64_t bytes = Literal(d, 2);
  if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) d.Fail("no such cp-size");
  d.kernel().shared_granule = std::min<size_t>(d.kernel().shared_granule, bytes);
  Instruction& copy = d.Emit(StartCopy, {AddressPlus(d, d.Address(source.items[0]), source.offset),
                                         SourceBytes(d, bytes),
                                         {},
                                         {},
                                         d.Address(destination.items[0])});
  copy.immediate = destination.offset;
  copy.space = Space::kShared;
  copy.count = bytes;
}

}  // namespace

bool DecodeAsyncCopy(Decoder& d) {
  if (d.opcode() != "cp") return false;
  d.Check(d.Take("async") && d.target() >= 80);
  if (d.Take("commit_group")) {
    d.Emit(CommitGroup);
  } else if (d.Take("wait_group")) {
    d.Emit(WaitForGroups).immediate = Literal(d, 0);
  } else if (d.Take("wait_all")) {
    d.Emit(CommitGroup);
    d.Emit(WaitForGroups);
  } else {
    DecodeCopy(d);
  }
  return true;
}

}  // namespace cuda_standin::ptx
