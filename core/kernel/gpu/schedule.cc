#include <algorithm>

#include "core/kernel/emit/elementwise.h"
#include "core/kernel/emit/scheduler.h"
#include "core/kernel/gpu/nest.h"
#include "core/target/cost_model.h"
#include "core/target/row_memory.h"

namespace tenon::gpu {
namespace {

void EmitNest(Nest nest) {
  const Code::StableLoads stable(nest.emitter.code);
  if (nest.hero == nullptr) return EmitElementwiseLoops(nest);
  switch (StrategyOf(*nest.hero)) {
#define TENON_EMIT(identifier, ...) \
  case Strategy::k##identifier:     \
    return Emit##identifier(nest);
    TENON_COMMON_STRATEGIES(TENON_EMIT)
    TENON_GPU_STRATEGIES(TENON_EMIT)
#undef TENON_EMIT
    default:
      nest.emitter.status.Update(Unimplemented(Describe(*nest.hero), ": not supported on a GPU"));
  }
}

RowMemory RowMemoryOf(const Op& fusion) {
  const Graph& region = *fusion.regions[0];
  std::vector<const Op*> stages;
  for (const auto& op : region.ops) {
    if (op->opcode == Opcode::kFusion) stages.push_back(op.get());
  }
  return PlanRowMemory(stages,
                       [&](Value value) { return std::ranges::count(region.results, value) > 0; });
}

int64_t RowWidth(const Op& fusion, const ThreadSupply& threads, const Tuning& tuning) {
  const int64_t rows = fusion.attrs.Int(Attr::kRows);
  const int64_t steps = CeilDiv(MostSteps(*fusion.regions[0]), rows);
  const int64_t most = threads.max_width();
  const int64_t for_work =
      std::max(PowerBelow(steps / tuning.row_elements_per_thread),
               std::min(PowerAbove(steps), PowerBelow(threads.available() / rows)));
  const int64_t row_bytes = RowMemoryOf(fusion).bytes / rows;
  const int64_t for_memory = PowerAbove(CeilDiv(most * row_bytes, kRowSharedBytes));
  return std::min(most, std::max(for_work, for_memory));
}

class GpuScheduler final : public Scheduler {
 public:
  explicit GpuScheduler(Emitter& emitter) : emitter_(emitter), group_(emitter) {}

  int64_t EmitKernel(const Op& fusion, const Memories& operands, const Memories& results) override {
    Emit(fusion, operands, results, std::nullopt);
    return group_.tasks();
  }

  void BeginSteps(int64_t widest) override { everyone_ = group_.LaunchOne(widest); }

  std::optional<Memory> Allocate(int64_t bytes) override { return group_.Reserve(bytes); }

  void EmitStep(const Op& fusion, const Memories& operands, const Memories& results) override {
    Emit(fusion, operands, results, everyone_);
    emitter_.code.Barrier();
  }

  void EmitCopy(const Shape& shape, const Memory& from, const Memory& to) override {
    if (shape.bytes() == 0) return;
    const ElementType type = StorageType(shape.type);
    group_.ForEach(everyone_, shape.elements(), [&](const Index& at) {
      emitter_.Store(to, type, at, emitter_.LoadInOrder(from, type, at));
    });
    emitter_.code.Barrier();
  }

  // The next step may overwrite the scalar.
  Reg EmitRead(const Memory& memory, ElementType type) override {
    const Reg value = emitter_.LoadInOrder(memory, type, 0);
    emitter_.code.Barrier();
    return value;
  }

 private:
  void Emit(const Op& fusion, const Memories& operands, const Memories& results,
            std::optional<Team> team) {
    ThreadSupply threads(emitter_.target, group_, std::move(team));
    if (fusion.opcode == Opcode::kFusion) {
      return EmitNest({{emitter_, *fusion.regions[0], operands, results, {}}, threads});
    }
    threads.ForEachItem(
        fusion.attrs.Int(Attr::kRows), RowWidth(fusion, threads, emitter_.target.tuning),
        [&](const Index& row, const Team& part) {
          group_.WithTemporaries([&] { EmitRow(fusion, row, part, operands, results); });
        });
  }

  void EmitRow(const Op& fusion, const Index& row, const Team& team, const Memories& operands,
               const Memories& results) {
    const RowMemory plan = RowMemoryOf(fusion);
    Memories places;
    const auto allocate = [&](Value value, int64_t elements) {
      const int place = plan.places.at(value.id());
      if (place == std::ssize(places))
        places.push_back(group_.Temporary(team, value.type(), elements));
      return places[place];
    };
    bool is_first = true;
    ForEachStage(emitter_, fusion, row, operands, results, allocate, [&](FusionBody stage) {
      if (!std::exchange(is_first, false) && team.size > 1) emitter_.code.Barrier();
      EmitNest({std::move(stage), {emitter_.target, group_, team}});
    });
  }

  Emitter& emitter_;
  Group group_;
  Team everyone_;
};

}  // namespace
}  // namespace tenon::gpu

std::unique_ptr<tenon::Scheduler> tenon::MakeGpuScheduler(Emitter& emitter) {
  return std::make_unique<gpu::GpuScheduler>(emitter);
}
