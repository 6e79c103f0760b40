// One fusion on its way to being dealt to threads, and the schedules for each strategy.
#pragma once

#include <optional>

#include "core/ir/strategy.h"
#include "core/kernel/emit/fusion_body.h"
#include "core/kernel/gpu/group.h"
#include "core/target/gpu.h"

namespace tenon::gpu {

// The threads that a fusion may use: a given team, or else a grid of whatever size it asks for.
class ThreadSupply {
 public:
  ThreadSupply(const Target& target, Group& group, std::optional<Team> team)
      : target_(target), group_(group), team_(std::move(team)), is_grid_(!team_) {}

  Group& group() const { return group_; }
  bool is_grid() const { return is_grid_; }
  // How many threads run at once, and how many of those can cooperate.
  int64_t available() const;
  int64_t max_width() const;

  // As Group's. The first call decides the size of a grid.
  void ForEachItem(int64_t count, int64_t width,
                   const std::function<void(const Index& item, const Team& part)>& body);
  void ForEach(int64_t count, const std::function<void(const Index&)>& body);

 private:
  const Team& Enlist(int64_t count, int64_t width);

  const Target& target_;
  Group& group_;
  std::optional<Team> team_;
  const bool is_grid_;
};

struct Nest : FusionBody {
  Nest(FusionBody body, ThreadSupply threads)
      : FusionBody(std::move(body)), threads(std::move(threads)) {}

  ThreadSupply threads;
};

// For a fusion without a hero. The second needs a grid. It emits nothing, and returns false, if no
// operand is transposed.
void EmitElementwiseLoops(Nest& nest);
bool EmitTransposedTiles(Nest& nest);
#define TENON_DECLARE_EMITTER(identifier, ...) void Emit##identifier(Nest& nest);
TENON_COMMON_STRATEGIES(TENON_DECLARE_EMITTER)
TENON_GPU_STRATEGIES(TENON_DECLARE_EMITTER)
#undef TENON_DECLARE_EMITTER

}  // namespace tenon::gpu
