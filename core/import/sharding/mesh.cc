#include "core/import/sharding/mesh.h"

#include <algorithm>

#include "core/import/import_attributes.h"

namespace tenon::source {
namespace {

absl::Status TooLarge() {
  return InvalidArgument("expected a mesh of 1 to ", kMaxDevices, " devices, along at most ",
                         kMaxRank, " axes");
}

}  // namespace

const Dictionary& ItemsOf(const Attribute& dictionary, absl::string_view name) {
  static const Dictionary* const kNone = new Dictionary;
  const Attribute* list = Find(dictionary.items, name);
  return list != nullptr ? list->items : *kNone;
}

absl::StatusOr<Mesh> Mesh::Import(const Attribute& mesh) {
  if (mesh.kind != Attribute::Kind::kDictionary) return InvalidArgument("expected a mesh");
  std::vector<absl::string_view> names;
  Dims sizes;
  for (const NamedAttribute& axis : ItemsOf(mesh, "axes")) {
    names.push_back(FindString(axis.value->items, "name"));
    sizes.push_back(FindInt(axis.value->items, "size", 0));
  }
  Dims partitions;
  const Attribute* ids = Find(mesh.items, "device_ids");
  if (ids != nullptr && IsInteger(ids->array.shape().type)) {
    const int64_t count = ids->array.shape().elements();
    if (count > kMaxDevices) return TooLarge();
    for (int64_t i = 0; i < count; ++i) partitions.push_back(ids->array.IntAt(i));
  }
  TENON_ASSIGN_OR_RETURN(Mesh created, Create(sizes, std::move(partitions)));
  created.names_ = std::move(names);
  return created;
}

absl::StatusOr<Mesh> Mesh::Create(const Dims& sizes, Dims partitions) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMaxDevices / count || sizes.size() > kMaxRank) return TooLarge();
    count *= size;
  }
  Mesh mesh;
  mesh.sizes_ = sizes;
  mesh.partitions_ = partitions.empty() && !sizes.empty() ? Sequence(count) : partitions;
  std::ranges::sort(partitions);
  const bool names_one = sizes.empty() && partitions.size() == 1 && partitions[0] >= 0;
  if (partitions.empty() || names_one || partitions == Sequence(count)) return mesh;
  return InvalidArgument("expected a mesh to list each of its ", count, " devices once, got ",
                         ToString(mesh.partitions_));
}

std::optional<int64_t> Mesh::OnlyPartition() const {
  return sizes_.empty() && size() == 1 ? std::optional(partitions_[0]) : std::nullopt;
}

absl::StatusOr<Mesh::AxisPart> Mesh::SpanOf(const Attribute& axis) const {
  const absl::string_view name =
      axis.kind == Attribute::Kind::kString ? axis.text : FindString(axis.items, "name");
  const size_t index = std::ranges::find(names_, name) - names_.begin();
  if (index == names_.size()) return InvalidArgument("the mesh has no axis \"", name, "\"");
  const int64_t whole = sizes_[index];
  const Dictionary& part = ItemsOf(axis, "sub_axis_info");
  const int64_t before = FindInt(part, "pre_size", 1);
  const int64_t size = FindInt(part, "size", whole);
  if (before < 1 || size < 1 || whole % before != 0 || whole / before % size != 0) {
    return InvalidArgument("the mesh axis \"", name, "\" has no part (", before, ")", size);
  }
  return AxisPart{RowMajorStrides(sizes_)[index] * (whole / before / size), size};
}

Dims Mesh::PositionsAlong(AxisPart span) const {
  Dims positions(size());
  for (int64_t i = 0; i < size(); ++i) positions[partitions_[i]] = i / span.stride % span.size;
  return positions;
}

Dims Mesh::PositionsAlong(int64_t axis) const {
  return PositionsAlong(AxisPart{RowMajorStrides(sizes_)[axis], sizes_[axis]});
}

absl::StatusOr<Dims> Mesh::PositionsAlong(const Attribute& axis) const {
  TENON_ASSIGN_OR_RETURN(const AxisPart span, SpanOf(axis));
  return PositionsAlong(span);
}

absl::StatusOr<Groups> Mesh::GroupsAlong(const Dictionary& axes) const {
  absl::Status overlap = InvalidArgument("the mesh axes of replica_groups overlap");
  Dims offsets = {0};  // From the first of a group.
  for (const NamedAttribute& axis : axes) {
    TENON_ASSIGN_OR_RETURN(const AxisPart span, SpanOf(*axis.value));
    if (std::ssize(offsets) * span.size > size()) return overlap;
    Dims longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < span.size; ++i) longer.push_back(offset + i * span.stride);
    }
    offsets = std::move(longer);
  }
  Groups groups;
  std::vector<bool> is_taken(size());
  for (int64_t first = 0; first < size(); ++first) {
    if (is_taken[first]) continue;
    Dims& group = groups.emplace_back();
    for (const int64_t offset : offsets) {
      if (first + offset >= size() || is_taken[first + offset]) return overlap;
      is_taken[first + offset] = true;
      group.push_back(partitions_[first + offset]);
    }
  }
  return groups;
}

}  // namespace tenon::source
