#include <algorithm>

#include "core/ir/fusion.h"
#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/scheduler.h"
#include "core/kernel/ir/trips.h"
#include "core/target/cost_model.h"
#include "core/target/products.h"

namespace tenon::cpu {
namespace {

int64_t TaskLimit(const Op& fusion, const Target& target) {
  const int64_t units = target.parallel_units;
  const auto most = static_cast<double>(units == 1 ? 1 : units * target.tuning.tasks_per_thread);
  const auto tasks =
      static_cast<int64_t>(std::clamp(TotalWork(fusion, target) / WorkPerTask(target), 1.0, most));
  return tasks > units ? tasks / units * units : tasks;
}

// Its packing and epilogue were measured to run no faster when they are optimised, unless narrow
// factors must be regrouped.
bool IsTiledProduct(const Op& fusion) {
  const Op* hero = HeroOf(*fusion.regions[0]);
  return hero != nullptr && IsProduct(*hero) && !DotKindOf(*hero) &&
         (StrategyOf(*hero) == Strategy::kTiledProduct || StrategyOf(*hero) == Strategy::kWinograd);
}

int64_t EmitNest(Nest nest) {
  const Code::StableLoads stable(nest.emitter.code);
  if (nest.hero == nullptr) return EmitElementwiseLoops(nest);
  switch (StrategyOf(*nest.hero)) {
#define TENON_EMIT(identifier, ...) \
  case Strategy::k##identifier:     \
    return Emit##identifier(nest);
    TENON_COMMON_STRATEGIES(TENON_EMIT)
    TENON_CPU_STRATEGIES(TENON_EMIT)
#undef TENON_EMIT
    default:
      nest.emitter.status.Update(Unimplemented(Describe(*nest.hero), ": not supported on a CPU"));
      return 0;
  }
}

class CpuScheduler final : public Scheduler {
 public:
  explicit CpuScheduler(Emitter& emitter) : emitter_(emitter) {}

  int64_t EmitKernel(const Op& fusion, const Memories& operands, const Memories& results) override {
    if (IsTiledProduct(fusion)) effort_ = TENON_EFFORT_LOW;
    if (fusion.opcode == Opcode::kFusion &&
        TotalWork(fusion, emitter_.target) <
            static_cast<double>(emitter_.target.tuning.brief_work)) {
      Nest nest({emitter_, *fusion.regions[0], operands, results, {}}, 1);
      nest.is_brief = true;
      return EmitNest(std::move(nest));
    }
    return Emit(fusion, operands, results, TaskLimit(fusion, emitter_.target));
  }

  void BeginSteps(int64_t /*widest*/) override {}

  std::optional<Memory> Allocate(int64_t bytes) override {
    return Memory{emitter_.code.Scratch(std::max<int64_t>(bytes, 1))};
  }

  void EmitStep(const Op& fusion, const Memories& operands, const Memories& results) override {
    Emit(fusion, operands, results, 1);
  }

  void EmitCopy(const Shape& shape, const Memory& from, const Memory& to) override {
    if (shape.bytes() == 0) return;
    const ElementType type = StorageType(shape.type);
    const Dims dims = {shape.elements()};
    ForEachIndex(emitter_, dims,
                 VectorChoices(dims, dims[0] <= emitter_.target.tuning.max_scalar_elements
                                         ? 1
                                         : emitter_.LanesFor(type))[0],
                 {.max_unrolled = 8}, [&](const Indices& at, int) {
                   emitter_.Store(to, type, at[0], emitter_.LoadInOrder(from, type, at[0]));
                 });
  }

  Reg EmitRead(const Memory& memory, ElementType type) override {
    return emitter_.LoadInOrder(memory, type, 0);
  }

  TenonEffort EffortFor(const Function& kernel, double dispatches) const override {
    // However often it runs, so short a kernel takes no longer than its dispatch.
    constexpr double kInstructionsOfDispatch = 200;
    double instructions = 0;
    bool has_tasks = false;
    const bool is_counted = ForEachInstruction(
        kernel, [&](const TenonInstruction& instruction, double, double entries) {
          instructions += entries;
          has_tasks = has_tasks || instruction.opcode == TENON_OP_TASK;
        });
    const bool is_tiny = is_counted && !has_tasks &&
                         (instructions - kInstructionsOfDispatch) * dispatches <
                             static_cast<double>(emitter_.target.tuning.tiny_instructions);
    return is_tiny ? TENON_EFFORT_NONE : effort_;
  }

 private:
  int64_t Emit(const Op& fusion, const Memories& operands, const Memories& results,
               int64_t max_tasks) {
    if (fusion.opcode == Opcode::kFusion) {
      return EmitNest({{emitter_, *fusion.regions[0], operands, results, {}}, max_tasks});
    }
    const auto emit_row = [&](const Indices& row, int) {
      ForEachStage(
          emitter_, fusion, row[0], operands, results,
          [&](Value value, int64_t elements) { return emitter_.Scratch(value.type(), elements); },
          [](FusionBody stage) { EmitNest({std::move(stage), 1}); });
    };
    return ForEachIndex(emitter_, {fusion.attrs.Int(Attr::kRows)}, {}, {.max_tasks = max_tasks},
                        emit_row);
  }

  Emitter& emitter_;
  TenonEffort effort_ = TENON_EFFORT_FULL;
};

}  // namespace
}  // namespace tenon::cpu

std::unique_ptr<tenon::Scheduler> tenon::MakeCpuScheduler(Emitter& emitter) {
  return std::make_unique<cpu::CpuScheduler>(emitter);
}
