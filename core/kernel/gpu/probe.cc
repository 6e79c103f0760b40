#include "core/kernel/gpu/probe.h"

#include <algorithm>
#include <cstdlib>

#include "core/target/cost_model.h"

namespace tenon::gpu {
namespace {

// Memory delivers no less than this at once.
constexpr int64_t kSectorBytes = 32;
// Past this much work for one thread, a kernel is bound by arithmetic, and lanes only add code.
constexpr double kMaxVectorWork = 600;

}  // namespace

Probe::Probe(const FusionBody& original)
    : emitter_(original.emitter.target, module_),
      body_(original, emitter_),
      arguments_(static_cast<int>(body_.row.axes())) {
  emitter_.accesses = &accesses_;
  int binding = 0;
  for (const Values* values : {&body_.region.parameters, &body_.region.results}) {
    for (const Value value : *values) arrays_[emitter_.code.Binding(binding++).id] = value.shape();
  }
}

Index Probe::Any(int64_t size) {
  return emitter_.math.Variable(emitter_.code.Argument(arguments_++), {0, size - 1});
}

Indices Probe::Any(const Dims& dims) {
  Indices indices;
  for (const int64_t size : dims) indices.push_back(Any(size));
  return indices;
}

Index Probe::AnyVector(int64_t size, int lanes) {
  return Any(size / lanes) * lanes + emitter_.math.Lane(lanes);
}

double Probe::CostAlong(const Index& variable) const {
  double cost = 0;
  for (const Access& access : accesses_) {
    const Shape& array = arrays_.at(access.handle.id);
    const int64_t step =
        std::max<int64_t>(1, std::abs(emitter_.math.Slope(access.position, variable)));
    cost += static_cast<double>(array.elements()) *
            static_cast<double>(std::min(step * ByteSize(array.type), kSectorBytes));
  }
  return cost;
}

bool Probe::IsContiguous() {
  return std::ranges::all_of(accesses_, [&](const Access& access) {
    const Address address = emitter_.math.ToAddress(access.position);
    return !access.is_masked && !address.offsets && (address.lanes == 1 || address.stride == 1);
  });
}

int WidestLanes(const FusionBody& body) {
  const int64_t steps = MostSteps(body.region);
  int element_bytes = 1;
  for (const Values* values : {&body.region.parameters, &body.region.results}) {
    for (const Value value : *values) {
      // Small arrays come from the cache, whatever the width of an access.
      if (16 * value.shape().elements() < steps) continue;
      element_bytes = std::max(element_bytes, ByteSize(value.type()));
    }
  }
  double work = 0;
  for (const auto& op : body.region.ops) work += ElementWork(*op);
  int lanes = std::max(1, body.emitter.target.vector_bytes / element_bytes);
  while (lanes > 1 && lanes * work > kMaxVectorWork) lanes /= 2;
  return lanes;
}

int LastLongAxis(const Dims& dims) {
  int axis = static_cast<int>(dims.size()) - 1;
  while (axis >= 0 && dims[axis] == 1) --axis;
  return axis;
}

}  // namespace tenon::gpu
