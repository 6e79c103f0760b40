// Partitions, arranged along named axes.
#pragma once

#include <vector>

#include "core/base/status.h"
#include "core/import/source_module.h"
#include "core/ir/collectives.h"

namespace tenon::source {

// The items of a list in a dictionary. None if there is no such list.
const Dictionary& ItemsOf(const Attribute& dictionary, absl::string_view name);

// Meshes and their axes are given as in sharding_syntax.h.
class Mesh {
 public:
  static absl::StatusOr<Mesh> Import(const Attribute& mesh);
  // A mesh whose axes have no names. `partitions` are in row-major order.
  static absl::StatusOr<Mesh> Create(const Dims& sizes, Dims partitions);

  int64_t size() const { return std::ssize(partitions_); }
  // The partition, if the mesh is one that names it and has no axes.
  std::optional<int64_t> OnlyPartition() const;

  // Where each partition lies along an axis, or a part of one.
  absl::StatusOr<Dims> PositionsAlong(const Attribute& axis) const;
  Dims PositionsAlong(int64_t axis) const;
  // The partitions that differ only along `axes`, of which the first is the major one.
  absl::StatusOr<Groups> GroupsAlong(const Dictionary& axes) const;

 private:
  struct AxisPart {
    int64_t stride;
    int64_t size;
  };

  absl::StatusOr<AxisPart> SpanOf(const Attribute& axis) const;
  Dims PositionsAlong(AxisPart span) const;

  std::vector<absl::string_view> names_;
  Dims sizes_;
  Dims partitions_;
};

}  // namespace tenon::source
