#include <algorithm>

#include "core/kernel/cpu/nest.h"
#include "core/kernel/emit/dispatch.h"
#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/scheduler.h"
#include "core/passes/fusion/fusion_info.h"
#include "core/target/cost_model.h"

namespace tenon {
namespace {

// A few tasks for each thread even out threads that start late or run slowly.
constexpr int64_t kTasksPerUnit = 4;
constexpr double kBriefWork = 10000;

int64_t TaskLimit(const Op& fusion, const Target& target) {
  const int64_t units = target.parallel_units;
  const auto most = static_cast<double>(units == 1 ? 1 : units * kTasksPerUnit);
  const auto tasks =
      static_cast<int64_t>(std::clamp(TotalWork(fusion, target) / WorkPerTask(target), 1.0, most));
  return tasks > units ? tasks / units * units : tasks;
}

int64_t EmitNest(Nest nest) {
  return EmitByHero(nest, IsTiledProduct, Opcode::kSortOrder, EmitSortOrder);
}

class CpuScheduler final : public Scheduler {
 public:
  explicit CpuScheduler(Emitter& emitter) : emitter_(emitter) {}

  int64_t EmitKernel(const Op& fusion, const Memories& operands, const Memories& results) override {
    if (fusion.opcode == Opcode::kFusion && TotalWork(fusion, emitter_.target) < kBriefWork) {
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
    ForEachIndex(
        emitter_, dims,
        VectorChoices(dims, dims[0] <= kMaxScalarElements ? 1 : emitter_.LanesFor(type))[0],
        {.max_unrolled = 8}, [&](const Indices& at, int) {
          emitter_.Store(to, type, at[0], emitter_.LoadInOrder(from, type, at[0]));
        });
  }

  Reg EmitRead(const Memory& memory, ElementType type) override {
    return emitter_.LoadInOrder(memory, type, 0);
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
          [&](ElementType type, int64_t elements) { return emitter_.Scratch(type, elements); },
          [](FusionBody stage) { EmitNest({std::move(stage), 1}); });
    };
    return ForEachIndex(emitter_, {fusion.attrs.Int(Attr::kRows)}, {}, {.max_tasks = max_tasks},
                        emit_row);
  }

  Emitter& emitter_;
};

}  // namespace

std::unique_ptr<Scheduler> MakeCpuScheduler(Emitter& emitter) {
  return std::make_unique<CpuScheduler>(emitter);
}

}  // namespace tenon
