// Branches, calls, barriers and the instructions that lanes execute together.
#include <algorithm>

#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

void Branch(const Instruction& instruction, Warp& warp, Mask mask) {
  if (mask == warp.active) {
    warp.pc = instruction.immediate;
  } else {
    warp.Park(mask, instruction.immediate);
  }
}

// Jumps into the table of branches that follows.
void IndexedBranch(const Instruction& instruction, Warp& warp, Mask mask) {
  ForEachLane(mask, [&](int lane) {
    const uint32_t index = warp.Lanes<uint32_t>(instruction.operands[0])[lane];
    if (index >= instruction.immediate) warp.Fault(CUDA_ERROR_INVALID_PC, lane, "no such target");
    warp.Park(Mask{1} << lane, warp.pc + index);
  });
}

void Exit(const Instruction&, Warp& warp, Mask mask) {
  warp.active &= ~mask;
  warp.live &= ~mask;
  // Nothing waits for lanes that have exited.
  for (const LaneGroup& group : warp.stalled) warp.Park(group.lanes, group.pc);
  warp.stalled.clear();
}

void Trap(const Instruction&, Warp& warp, Mask mask) {
  warp.Fault(CUDA_ERROR_LAUNCH_FAILED, std::countr_zero(mask), "trap");
}

void BlockBarrier(const Instruction&, Warp& warp, Mask mask) {
  if (warp.at_barrier.lanes != 0 && warp.at_barrier.pc != warp.pc) {
    warp.Fault(CUDA_ERROR_LAUNCH_FAILED, std::countr_zero(mask),
               "other threads of the warp wait at a different barrier");
  }
  warp.at_barrier = {warp.pc, warp.at_barrier.lanes | mask};
  warp.active &= ~mask;
}

void WarpBarrier(const Instruction& instruction, Warp& warp, Mask mask) {
  if (Converge(instruction, warp, mask) != 0) warp.block->races.OnWarpBarrier(warp.index);
}

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// Operands: the result, whether the source lane was in range, the value, and PTX's b and c.
template <ShuffleMode kMode>
void Shuffle(const Instruction& instruction, Warp& warp, Mask mask) {
  mask = Converge(instruction, warp, mask);
  const auto operand = [&](int i) { return warp.Lanes<uint32_t>(instruction.operands[i]); };
  std::array<uint32_t, kWarpSize> results;
  std::array<uint32_t, kWarpSize> in_range;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int b = static_cast<int>(operand(3)[lane] & 31);
    const int segment = static_cast<int>(operand(4)[lane] >> 8 & 31);
    const int limit = (lane & segment) | (static_cast<int>(operand(4)[lane] & 31) & ~segment);
    int source = kMode == kUp          ? lane - b
                 : kMode == kDown      ? lane + b
                 : kMode == kButterfly ? lane ^ b
                                       : (lane & segment) | (b & ~segment);
    in_range[lane] = kMode == kUp ? source >= limit : source <= limit;
    source = in_range[lane] != 0 ? source : lane;
    const bool takes_part = ((mask & operand(kMembersOperand)[lane]) >> source & 1) != 0;
    results[lane] = operand(2)[source] | (takes_part ? 0 : ~0U);
  }
  Blend(operand(0), results.data(), mask);
  Blend(operand(1), in_range.data(), mask);
}

enum VoteMode { kAll, kAny, kUniform, kBallot };

// Operands: the result, the predicate and whether it is negated.
void Vote(const Instruction& instruction, Warp& warp, Mask mask) {
  mask = Converge(instruction, warp, mask);
  const auto operand = [&](int i) { return warp.Lanes<uint32_t>(instruction.operands[i]); };
  const Mask ballot = warp.Ballot(instruction.operands[1]) ^ -operand(2)[0];
  ForEachLane(mask, [&](int lane) {
    const Mask voters = mask & operand(kMembersOperand)[lane];
    const Mask ayes = ballot & voters;
    const std::array<uint32_t, 4> results = {ayes == voters, ayes != 0, ayes == voters || ayes == 0,
                                             ayes};
    operand(0)[lane] = results[instruction.immediate];
  });
}

void ActiveMask(const Instruction& instruction, Warp& warp, Mask mask) {
  ForEachLane(mask, [&](int lane) { warp.Lanes<Mask>(instruction.operands[0])[lane] = mask; });
}

void DecodeBarrier(Decoder& d) {
  if (d.Take("warp")) {
    d.Check(d.Take("sync"));
    d.Emit(WarpBarrier, {{}, {}, {}, {}, {}, d.Source(0, kB32)});
    return;
  }
  d.Take("cta");
  d.Take("aligned");
  d.Check(d.Take("sync"));
  d.Source(0, kB32);  // All threads must meet at one instruction, so the barrier's number is moot.
  d.Emit(BlockBarrier);
}

void DecodeShuffle(Decoder& d) {
  constexpr std::array<Handler, 4> kHandlers = {Shuffle<kUp>, Shuffle<kDown>, Shuffle<kButterfly>,
                                                Shuffle<kIndex>};
  const int mode = d.TakeOneOf({"up", "down", "bfly", "idx"});
  const auto results = d.Items(0);
  d.Check(mode >= 0 && d.Take("sync") && d.Take("b32") && !results.empty());
  d.Emit(kHandlers[mode],
         {d.Destination(results[0], kB32),
          results.size() > 1 ? d.Destination(results[1], kPred) : d.Temporary(false),
          d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32), d.Source(4, kB32)});
}

void DecodeVote(Decoder& d) {
  const int mode = d.TakeOneOf({"all", "any", "uni", "ballot"});
  d.Check(mode >= 0 && d.Take("sync") && d.Take(mode == kBallot ? "b32" : "pred"));
  Operand predicate = d.operand(1);
  const Value negated = d.Constant(std::exchange(predicate.negated, false) ? 1 : 0);
  const Value result = d.Destination(d.operand(0), mode == kBallot ? kB32 : kPred);
  d.Emit(Vote, {result, d.Source(predicate, kPred), negated, {}, {}, d.Source(2, kB32)}).immediate =
      mode;
}

void DecodeCall(Decoder& d) {
  size_t next = 0;
  const auto list = [&]() -> std::span<const Operand> {
    if (next == d.operand_count() || d.operand(next).kind != Operand::kList) return {};
    return d.Items(next++);
  };
  const auto results = list();
  const Operand& callee = d.operand(next++);
  d.InlineCall(callee, results, list());
}

bool DecodeJump(Decoder& d) {
  const std::string_view op = d.opcode();
  if (op != "bra" && op != "brx" && op != "call" && op != "ret") return false;
  d.Take("uni");
  if (op == "bra") {
    d.EmitBranch(Branch, d.operand(0).text);
  } else if (op == "ret") {
    d.EmitBranch(Branch, Decoder::kReturnLabel);
  } else if (op == "call") {
    DecodeCall(d);
  } else {
    d.Check(d.Take("idx"));
    const std::vector<Operand>& targets = d.BranchTargets(d.operand(1).text);
    d.Emit(IndexedBranch, {d.Source(0, kB32)}).immediate = std::ssize(targets);
    for (const Operand& target : targets) d.EmitBranch(Branch, target.text);
  }
  return true;
}

}  // namespace

Mask Converge(const Instruction& instruction, Warp& warp, Mask mask) {
  const uint32_t pc = warp.pc - 1;
  const auto earlier = std::ranges::find(warp.stalled, pc, &LaneGroup::pc);
  if (earlier != warp.stalled.end()) {
    mask |= earlier->lanes;
    warp.stalled.erase(earlier);
  }
  const auto* const members = warp.Lanes<Mask>(instruction.operands[kMembersOperand]);
  Mask needed = 0;
  Mask outsiders = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    needed |= members[lane] & ((mask & kLaneBits[lane]) != 0 ? kAllLanes : 0);
    outsiders |= ~members[lane] & kLaneBits[lane] & mask;
  }
  if (outsiders != 0) {
    warp.Fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, std::countr_zero(outsiders),
               "the thread is not in its member mask");
  }
  if ((needed & warp.live & ~mask) == 0) {
    warp.active |= mask;
    return mask;
  }
  warp.active &= ~mask;
  warp.stalled.push_back({pc, mask});
  return 0;
}

void EmitExit(Decoder& d) { d.Emit(Exit); }

bool DecodeControl(Decoder& d) {
  const std::string_view op = d.opcode();
  if (op == "exit") {
    EmitExit(d);
  } else if (op == "trap") {
    d.Emit(Trap);
  } else if (op == "bar" || op == "barrier") {
    DecodeBarrier(d);
  } else if (op == "shfl") {
    DecodeShuffle(d);
  } else if (op == "vote") {
    DecodeVote(d);
  } else if (op == "activemask") {
    d.Emit(ActiveMask, {d.Destination(d.operand(0), d.TakeType())});
  } else {
    return DecodeJump(d);
  }
  return true;
}

}  // namespace cuda_standin::ptx
