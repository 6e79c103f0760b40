#include "core/plan/kernels.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "core/ir/equality.h"
#include "core/kernel/emit/scheduler.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/passes/fusion/fusion_info.h"
#include "core/plan/long_loops.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// A loop in one kernel compiles as one function, which gets slow past this many fusions.
constexpr int kMaxActionsInKernel = 256;
// So it does past this many reads and writes of arrays.
constexpr size_t kMaxMentions = 2048;
// Arrays up to this size move to scratch for a loop, where they can become registers.
constexpr int64_t kMaxStagedBytes = 256;

// For profiles and dumps: the op that best describes the action.
std::string KernelName(const Action& action) {
  if (action.kind == Action::Kind::kLoop) return "loop";
  if (action.op->opcode == Opcode::kRowFusion) return "rows";
  const Graph& region = *action.op->regions[0];
  const Op* hero = HeroOf(region);
  const std::string name = InfoOf((hero != nullptr ? hero : region.results[0].op)->opcode).name;
  return name.substr(name.find('.') + 1);
}

size_t BufferCount(const Action& action) {
  std::set<BufferId> buffers;
  ForEachMention(action, [&](BufferId buffer, bool) { buffers.insert(buffer); });
  return buffers.size();
}

// Of all a thread's loops together, with those that a plugin may need for one instruction. Infinite
// if they depend on data.
double MostTrips(const Function& function) {
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  constexpr double kTripsOfFloatRemainder = 200;
  std::vector<double> repeats = {1};  // Of each open block.
  double total = 0;
  for (const TenonInstruction& instruction : function.instructions) {
    const auto operand = [&](int i) {
      return function.instructions[function.operands[instruction.first_operand + i]];
    };
    const bool is_float = instruction.type == TENON_TYPE_F32 || instruction.type == TENON_TYPE_F64;
    if (instruction.opcode == TENON_OP_LOOP) return kUnknown;
    if (instruction.opcode == TENON_OP_FOR) {
      if (operand(0).opcode != TENON_OP_CONSTANT || operand(1).opcode != TENON_OP_CONSTANT) {
        return kUnknown;
      }
      const int64_t trips =
          CeilDiv(operand(1).immediate - operand(0).immediate, instruction.immediate);
      total += repeats.emplace_back(repeats.back() * static_cast<double>(trips));
    } else if (instruction.opcode == TENON_OP_IF) {
      repeats.push_back(repeats.back());
    } else if (instruction.opcode == TENON_OP_END) {
      repeats.pop_back();
    } else if (is_float && instruction.opcode == TENON_OP_REM) {
      total += repeats.back() * instruction.lanes * kTripsOfFloatRemainder;
    } else if (is_float && instruction.opcode == TENON_OP_ATOMIC) {
      total += repeats.back() * function.group_size;
    }
  }
  return total;
}

class KernelEmitter {
 public:
  KernelEmitter(const std::vector<Buffer>& buffers, const Target& target, Module& module)
      : buffers_(buffers),
        emitter_(target, module),
        code_(emitter_.code),
        scheduler_(target.is_gpu() ? MakeGpuScheduler(emitter_) : MakeCpuScheduler(emitter_)) {}

  void EmitParallel(const Action& action) {
    ForEachMention(action, [&](BufferId buffer, bool) {
      if (!memories_.contains(buffer)) memories_[buffer] = Bind(buffer);
    });
    command_.task_count =
        scheduler_->EmitKernel(*action.op, MemoriesOf(action.reads), MemoriesOf(action.writes));
  }

  void EmitWholeLoop(const Action& loop, const std::vector<int>& all_mentions) {
    struct Use {
      int mentions = 0;
      bool is_written = false;
      bool takes_atomics = false;
    };
    std::map<BufferId, Use> uses;
    ForEachMention(loop, [&](BufferId buffer, bool is_written) {
      ++uses[buffer].mentions;
      uses[buffer].is_written |= is_written;
    });
    int64_t widest = 1;
    ForEachAction(loop, [&](const Action& action) {
      if (action.kind != Action::Kind::kCompute) return;
      widest = std::max(widest, MostSteps(*action.op->regions[0]));
      const Op* hero = HeroOf(*action.op->regions[0]);
      if (!emitter_.target.is_gpu() || hero == nullptr || hero->opcode != Opcode::kScatter) return;
      for (const BufferId buffer : action.writes) uses[buffer].takes_atomics = true;
    });
    if (emitter_.target.loop_stop == LoopStop::kByPolling && IsLong(loop)) {
      stop_flag_ = Bind(static_cast<BufferId>(buffers_.size()) - 1).handle;
    }
    scheduler_->BeginSteps(widest);
    std::vector<std::pair<BufferId, Memory>> written_back;
    for (const auto& [buffer, use] : uses) {
      const Shape& shape = buffers_[buffer].shape;
      const bool is_local =
          buffers_[buffer].space == Slot::Space::kArena && use.mentions == all_mentions[buffer];
      const bool stays = use.takes_atomics || (!is_local && shape.bytes() > kMaxStagedBytes);
      const std::optional<Memory> fast = stays ? std::nullopt : scheduler_->Allocate(shape.bytes());
      memories_[buffer] = fast ? *fast : Bind(buffer);
      if (!fast || is_local) continue;
      const Memory home = Bind(buffer);
      scheduler_->EmitCopy(shape, home, memories_[buffer]);
      if (use.is_written) written_back.emplace_back(buffer, home);
    }
    EmitInOrder(loop);
    for (const auto& [buffer, home] : written_back) {
      scheduler_->EmitCopy(buffers_[buffer].shape, memories_[buffer], home);
    }
  }

  absl::StatusOr<Command> Finish(std::string name) {
    TENON_RETURN_IF_ERROR(emitter_.status);
    Function function = code_.Finish();
    function.name = std::move(name);
    function.binding_count = static_cast<int>(command_.slots.size());
    command_.kernel = emitter_.module.Add(std::move(function));
    return std::move(command_);
  }

 private:
  Memory Bind(BufferId buffer) {
    command_.slots.push_back(buffer);
    return {code_.Binding(static_cast<int>(command_.slots.size()) - 1)};
  }

  Memories MemoriesOf(const BufferIds& buffers) {
    Memories memories;
    for (const BufferId buffer : buffers) memories.push_back(memories_[buffer]);
    return memories;
  }

  void Copy(BufferId from, BufferId to) {
    scheduler_->EmitCopy(buffers_[to].shape, memories_[from], memories_[to]);
  }

  void EmitInOrder(const Actions& actions) {
    for (const Action& action : actions) EmitInOrder(action);
  }

  void EmitInOrder(const Action& action) {
    if (action.kind == Action::Kind::kCopy) return Copy(action.reads[0], action.writes[0]);
    if (action.kind == Action::Kind::kLoop) return EmitLoop(action);
    if (action.kind == Action::Kind::kBranch) return EmitBranch(action);
    scheduler_->EmitStep(*action.op, MemoriesOf(action.reads), MemoriesOf(action.writes));
  }

  void EmitLoop(const Action& loop) {
    const auto trip = [&] {
      if (!loop.reads.empty()) {
        EmitInOrder(loop.blocks[0]);
        code_.BreakIf(Not(scheduler_->EmitRead(memories_[loop.reads[0]], ElementType::kBool)));
      }
      if (stop_flag_ && loop.most_trips != 1 && IsLong(loop)) {
        code_.BreakIf(Ne(code_.Poll(stop_flag_), 0));
      }
      EmitInOrder(loop.blocks[1]);
      for (const auto& [state, next] : loop.carries) Copy(next, state);
    };
    if (!loop.most_trips) return code_.Loop(trip);
    emitter_.For(0, *loop.most_trips, [&](const Index&) { trip(); });
  }

  void EmitBranch(const Action& branch) {
    const Reg selector = scheduler_->EmitRead(memories_[branch.reads[0]], ElementType::kU32);
    const Reg chosen = Min(selector, static_cast<double>(branch.blocks.size() - 1));
    for (size_t i = 0; i < branch.blocks.size(); ++i) {
      code_.If(Eq(chosen, static_cast<double>(i)), [&] { EmitInOrder(branch.blocks[i]); });
    }
  }

  const std::vector<Buffer>& buffers_;
  Emitter emitter_;
  Code& code_;
  std::unique_ptr<Scheduler> scheduler_;
  std::map<BufferId, Memory> memories_;
  Reg stop_flag_;
  Command command_;
};

// A device with a limit on trips has no long kernels anyway.
bool NeedsShortLoops(const Target& target) {
  return target.loop_stop == LoopStop::kBetweenDispatches && target.max_loop_trips == 0;
}

// Whether a trip of the loop is so little work that one task had best run all of it.
bool HasSmallTrips(const Action& loop, const std::vector<Buffer>& buffers, const Target& target) {
  int count = 0;
  size_t mentions = 0;
  bool is_small = !HasEffects(*loop.op) && !SpansDevices(*loop.op);
  ForEachAction(loop, [&](const Action& inner) {
    ++count;
    mentions += inner.reads.size() + inner.writes.size() + 2 * inner.carries.size();
    is_small = is_small && inner.kind != Action::Kind::kCall;
    if (inner.kind == Action::Kind::kCompute) {
      const Op* hero = HeroOf(*inner.op->regions[0]);
      const bool needs_grid = target.is_gpu() && hero != nullptr && IsTiledProduct(*hero, target);
      is_small = is_small && !needs_grid && TotalWork(*inner.op, target) < WorkPerTask(target);
    }
    // Exchanging slots is free where a kernel would have to copy.
    for (const auto& carry : inner.carries) {
      is_small = is_small && buffers[carry.first].shape.bytes() <= 64 * kMaxStagedBytes;
    }
  });
  return is_small && count <= kMaxActionsInKernel && mentions <= kMaxMentions &&
         (!target.is_gpu() || BufferCount(loop) <= kMaxGpuKernelArrays);
}

}  // namespace

void MakeLoopsStoppable(BufferedProgram& program, const Target& target) {
  const auto is_small = [&](const Action& loop) {
    return HasSmallTrips(loop, program.buffers, target);
  };
  if (NeedsShortLoops(target)) SliceLongLoops(program.actions, is_small);
  if (target.loop_stop != LoopStop::kByPolling) return;
  bool polls = false;
  for (const Action& outermost : program.actions) {
    ForEachAction(outermost, [&](const Action& action) {
      polls = polls || (action.kind == Action::Kind::kLoop && IsLong(action) && is_small(action));
    });
  }
  // Kernels find it as the last buffer.
  if (polls) program.buffers.push_back({{ElementType::kU32, {}}, Slot::Space::kStopFlag});
}

KernelMaker::KernelMaker(const BufferedProgram& program, const Target& target)
    : buffers_(program.buffers), target_(target), mentions_(buffers_.size()) {
  for (const Action& action : program.actions) {
    ForEachMention(action, [&](BufferId buffer, bool) { ++mentions_[buffer]; });
  }
}

bool KernelMaker::IsKernel(const Action& action) const {
  if (action.op == nullptr || SpansDevices(*action.op)) return false;
  if (action.kind != Action::Kind::kLoop) return action.kind == Action::Kind::kCompute;
  if (NeedsShortLoops(target_) && IsLong(action)) return false;
  return HasSmallTrips(action, buffers_, target_) && FitsLoopLimit(action);
}

bool KernelMaker::FitsLoopLimit(const Action& loop) const {
  if (target_.max_loop_trips == 0) return true;
  Module trial;
  KernelEmitter emitter(buffers_, target_, trial);
  emitter.EmitWholeLoop(loop, mentions_);
  const absl::StatusOr<Command> command = emitter.Finish(KernelName(loop));
  return command.ok() &&
         MostTrips(trial.Release()[command->kernel]) <= static_cast<double>(target_.max_loop_trips);
}

absl::StatusOr<Command> KernelMaker::Make(const Action& action) {
  if (action.kind != Action::Kind::kLoop) return MakeFusion(action);
  KernelEmitter emitter(buffers_, target_, module_);
  emitter.EmitWholeLoop(action, mentions_);
  return emitter.Finish(KernelName(action));
}

// A network's layers are alike, and need lowering only once.
absl::StatusOr<Command> KernelMaker::MakeFusion(const Action& action) {
  const Op& fusion = *action.op;
  BufferIds slots;
  std::vector<int> sharing;
  ForEachMention(action, [&](BufferId buffer, bool) {
    sharing.push_back(static_cast<int>(std::ranges::find(slots, buffer) - slots.begin()));
    if (sharing.back() == std::ssize(slots)) slots.push_back(buffer);
  });
  const size_t hash = HashOf(*fusion.regions[0]);
  for (auto [entry, end] = lowered_.equal_range(hash); entry != end; ++entry) {
    const Lowered& other = entry->second;
    if (other.sharing == sharing && other.fusion->attrs == fusion.attrs &&
        SameRegion(other.fusion->regions[0], fusion.regions[0])) {
      Command command = other.command;
      command.slots = std::move(slots);
      return command;
    }
  }
  KernelEmitter emitter(buffers_, target_, module_);
  emitter.EmitParallel(action);
  TENON_ASSIGN_OR_RETURN(Command command, emitter.Finish(KernelName(action)));
  lowered_.emplace(hash, Lowered{&fusion, std::move(sharing), command});
  return command;
}

}  // namespace tenon
