#include "core/kernel/gpu/nest.h"

namespace tenon::gpu {

int64_t ThreadSupply::available() const {
  return is_grid_ ? ResidentThreads(target_) : team_->size;
}

int64_t ThreadSupply::max_width() const { return is_grid_ ? GroupSize(target_) : team_->size; }

const Team& ThreadSupply::Enlist(int64_t count, int64_t width) {
  if (!team_) team_ = group_.LaunchGrid(count * width, width);
  return *team_;
}

void ThreadSupply::ForEachItem(int64_t count, int64_t width,
                               const std::function<void(const Index&, const Team&)>& body) {
  group_.ForEachItem(Enlist(count, width), count, width, body);
}

void ThreadSupply::ForEach(int64_t count, const std::function<void(const Index&)>& body) {
  group_.ForEach(Enlist(count, 1), count, body);
}

}  // namespace tenon::gpu
