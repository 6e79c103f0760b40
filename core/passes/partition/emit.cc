#include "core/passes/partition/emit.h"

#include <algorithm>

namespace tenon {

Tensor DeviceId(Builder& builder) {
  return {builder.Add({.opcode = Opcode::kDeviceId})[0], &builder};
}

Tensor ForThisDevice(Builder& builder, const Dims& table) {
  if (std::ranges::count(table, table[0]) == std::ssize(table)) {
    return Splat(builder, {ElementType::kI32, {}}, static_cast<double>(table[0]));
  }
  const Tensor all =
      Constant(builder, Literal::FromInts({ElementType::kI32, {std::ssize(table)}}, table));
  return Reshape(DynamicSlice(all, {DeviceId(builder)}, {1}), {});
}

Tensor SelectWhole(Tensor condition, Tensor a, Tensor b) {
  return Select(Broadcast(condition, a.dims()), a, b);
}

Tensor Collective(Opcode opcode, Tensor x, const Groups& groups, Attributes attrs,
                  const Region& reducer) {
  attrs.Set(Attr::kDeviceGroups, ToTable(groups));
  return Emit(opcode, {x}, std::move(attrs),
              reducer ? std::vector{reducer} : std::vector<Region>{})[0];
}

}  // namespace tenon
