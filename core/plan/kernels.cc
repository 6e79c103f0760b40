#include "core/plan/kernels.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/ir/equality.h"
#include "core/ir/fusion.h"
#include "core/ir/loops.h"
#include "core/ir/rewrite.h"
#include "core/kernel/emit/scheduler.h"
#include "core/kernel/ir/reg_ops.h"
#include "core/kernel/ir/trips.h"
#include "core/plan/small_loops.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// With fewer kernels, waking a thread takes about as long as the work that it would do.
constexpr int64_t kJobsPerHelper = 4;
constexpr int64_t kMostHelpers = 7;

// For profiles and dumps: the op that best describes the action.
std::string KernelName(const Action& action) {
  if (action.kind == Action::Kind::kLoop) return "loop";
  if (action.op->opcode == Opcode::kRowFusion) return "rows";
  const Graph& region = *action.op->regions[0];
  const Op* hero = HeroOf(region);
  const std::string name = InfoOf((hero != nullptr ? hero : region.results[0].op)->opcode).name;
  return name.substr(name.find('.') + 1);
}

// Of all a thread's loops together, with those that a plugin may need for one instruction. Infinite
// if they depend on data.
double MostTrips(const Function& function) {
  constexpr double kTripsOfFloatRemainder = 200;
  double total = 0;
  const bool is_counted =
      ForEachInstruction(function, [&](const TenonInstruction& instruction, double runs, double) {
        const bool is_float = IsFloat(static_cast<ElementType>(instruction.type));
        if (instruction.opcode == TENON_OP_FOR) {
          total += runs;
        } else if (is_float && instruction.opcode == TENON_OP_REM) {
          total += runs * instruction.lanes * kTripsOfFloatRemainder;
        } else if (is_float && instruction.opcode == TENON_OP_ATOMIC) {
          total += runs * function.group_size;
        }
      });
  return is_counted ? total : std::numeric_limits<double>::infinity();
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
      const bool stays = use.takes_atomics || (buffers_[buffer].is_shared && !is_local) ||
                         (!is_local && shape.bytes() > emitter_.target.tuning.max_staged_bytes);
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

  absl::StatusOr<LoweredKernel> Finish(std::string name, double dispatches) {
    TENON_RETURN_IF_ERROR(emitter_.status);
    Function function = code_.Finish();
    // A plugin without vectors would compute one lane and say nothing.
    const auto is_vector = [](const TenonInstruction& each) { return each.lanes > 1; };
    if (emitter_.target.vector_bytes == 0 &&
        std::ranges::any_of(function.instructions, is_vector)) {
      return Internal("the kernel '", name, "' has vectors, and its device has none");
    }
    function.name = std::move(name);
    function.effort =
        dispatches < 1 ? TENON_EFFORT_LOW : scheduler_->EffortFor(function, dispatches);
    function.binding_count = static_cast<int>(command_.slots.size());
    return LoweredKernel{std::move(function), std::move(command_)};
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

// Its kernel will call subroutines, and so depend on those that earlier kernels have brought.
bool NeedsModule(const Action& action, const Target& target) {
  return !target.is_gpu() && HasOp(*action.op, [](const Op& op) {
    if (!IsProduct(op)) return op.opcode == Opcode::kDft;
    const std::optional<Strategy> strategy = StrategyNamed(op.attrs.String(Attr::kStrategy));
    return strategy == Strategy::kTiledProduct || strategy == Strategy::kWinograd;
  });
}

}  // namespace

KernelMaker::KernelMaker(const BufferedProgram& program, const Target& target)
    : buffers_(program.buffers),
      target_(target),
      mentions_(CountMentions(program.actions, buffers_.size())) {}

bool KernelMaker::IsKernel(const Action& action) const {
  if (action.op == nullptr || SpansDevices(*action.op)) return false;
  if (action.kind != Action::Kind::kLoop) return action.kind == Action::Kind::kCompute;
  return action.suits_one_kernel && FitsLoopLimit(action);
}

bool KernelMaker::FitsLoopLimit(const Action& loop) const {
  if (target_.max_loop_trips == 0) return true;
  Module trial;
  const absl::StatusOr<LoweredKernel> kernel = Emit(loop, 1, trial);
  return kernel.ok() && MostTrips(kernel->function) <= static_cast<double>(target_.max_loop_trips);
}

Command KernelMaker::Order(const Action& action, double dispatches) {
  if (action.kind != Action::Kind::kLoop) return OrderFusion(action, dispatches);
  return {.kernel = AddJob(action, dispatches)};
}

// A network's layers are alike, and need lowering only once.
Command KernelMaker::OrderFusion(const Action& action, double dispatches) {
  const Op& fusion = *action.op;
  BufferIds slots;
  std::vector<int> sharing;
  ForEachMention(action, [&](BufferId buffer, bool) {
    sharing.push_back(static_cast<int>(std::ranges::find(slots, buffer) - slots.begin()));
    if (sharing.back() == std::ssize(slots)) slots.push_back(buffer);
  });
  const size_t hash = HashOf(*fusion.regions[0]);
  for (auto [entry, end] = fusions_.equal_range(hash); entry != end; ++entry) {
    const Job& other = jobs_[entry->second];
    if (other.sharing == sharing && other.dispatches >= dispatches &&
        other.action->op->attrs == fusion.attrs &&
        SameRegion(other.action->op->regions[0], fusion.regions[0])) {
      return {.kernel = entry->second, .slots = std::move(slots)};
    }
  }
  const int job = AddJob(action, dispatches);
  jobs_[job].sharing = std::move(sharing);
  fusions_.emplace(hash, job);
  return {.kernel = job, .slots = std::move(slots)};
}

int KernelMaker::AddJob(const Action& action, double dispatches) {
  Job& job = jobs_.emplace_back();
  job.action = &action;
  job.dispatches = dispatches;
  return static_cast<int>(jobs_.size()) - 1;
}

absl::StatusOr<LoweredKernel> KernelMaker::Emit(const Action& action, double dispatches,
                                                Module& module) const {
  KernelEmitter emitter(buffers_, target_, module);
  if (action.kind == Action::Kind::kLoop) {
    emitter.EmitWholeLoop(action, mentions_);
    return emitter.Finish(KernelName(action), dispatches);
  }
  emitter.EmitParallel(action);
  const bool is_kept = buffers_[action.writes[0]].space == Slot::Space::kKept;
  return emitter.Finish(is_kept ? "pack" : KernelName(action), dispatches);
}

// A kernel that fails or turns out to need the module is left to LowerInOrder.
void KernelMaker::LowerAhead(Job& job) const {
  const std::unique_lock lock(job.mutex, std::try_to_lock);
  if (!lock || std::exchange(job.is_taken, true) || NeedsModule(*job.action, target_)) return;
  Module own;
  absl::StatusOr<LoweredKernel> kernel = Emit(*job.action, job.dispatches, own);
  if (kernel.ok() && own.Release().empty()) job.ahead = *std::move(kernel);
}

absl::Status KernelMaker::LowerInOrder(Module& module) {
  for (Job& job : jobs_) {
    const std::lock_guard lock(job.mutex);
    job.is_taken = true;
    if (!job.ahead) {
      TENON_ASSIGN_OR_RETURN(job.ahead, Emit(*job.action, job.dispatches, module));
    }
    job.command = std::move(job.ahead->command);
    job.command.kernel = module.Add(std::move(job.ahead->function));
  }
  return absl::OkStatus();
}

// One task fills the module from the first job on. Any others help from the last job back.
absl::StatusOr<std::vector<Function>> KernelMaker::Lower(Steps& steps,
                                                         const TaskRunner& run_tasks) {
  Module module;
  absl::Status status;
  const auto work = [&](int64_t task) {
    if (task == 0) {
      status = LowerInOrder(module);
    } else {
      for (auto job = jobs_.rbegin(); job != jobs_.rend(); ++job) LowerAhead(*job);
    }
  };
  const int64_t helpers = std::ssize(jobs_) / kJobsPerHelper;
  if (run_tasks && helpers > 0) {
    run_tasks(1 + std::min(helpers, kMostHelpers), work);
  } else {
    work(0);
  }
  TENON_RETURN_IF_ERROR(status);
  ForEachStep(steps, [&](Step& step) {
    auto* segment = std::get_if<SegmentStep>(&step.action);
    if (segment == nullptr) return;
    for (Command& command : segment->commands) {
      if (command.kind != Command::Kind::kDispatch) continue;
      const Job& job = jobs_[command.kernel];
      std::vector<int32_t> slots = std::exchange(command, job.command).slots;
      if (job.action->kind != Action::Kind::kLoop) command.slots = std::move(slots);
    }
  });
  return module.Release();
}

}  // namespace tenon
