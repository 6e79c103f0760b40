#include "core/ir/equality.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace tenon {
namespace {

size_t HashOf(const AttrValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return absl::HashOf(*number);
  if (const auto* numbers = std::get_if<Dims>(&value)) return absl::HashOf(*numbers);
  if (const auto* literal = std::get_if<Literal>(&value)) {
    const std::span<const std::byte> bytes = literal->bytes();
    return absl::HashOf(
        absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  return 0;
}

bool SameNumbering(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, {}, &Value::id, &Value::id);
}

}  // namespace

bool SameRegion(const Region& a, const Region& b) {
  return a == b || (SameNumbering(a->results, b->results) &&
                    std::ranges::equal(a->ops, b->ops, [](const auto& x, const auto& y) {
                      return SameOp(*x, *y);
                    }));
}

bool SameOp(const Op& a, const Op& b) {
  return a.opcode == b.opcode && SameNumbering(a.operands, b.operands) && a.shapes == b.shapes &&
         a.attrs == b.attrs && std::ranges::equal(a.regions, b.regions, SameRegion);
}

size_t HashOf(const Op& op) {
  size_t hash = absl::HashOf(op.opcode);
  for (const Value operand : op.operands) hash = absl::HashOf(hash, operand.id());
  for (const Shape& shape : op.shapes) hash = absl::HashOf(hash, shape.type, shape.dims);
  for (const auto& [key, value] : op.attrs.entries()) hash = absl::HashOf(hash, HashOf(value));
  return hash;
}

size_t HashOf(const Graph& region) {
  size_t hash = 0;
  for (const auto& op : region.ops) hash = absl::HashOf(hash, HashOf(*op));
  return hash;
}

}  // namespace tenon
