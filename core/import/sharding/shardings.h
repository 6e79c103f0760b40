// Turns Shardy's and GSPMD's shardings into the IR's tables.
#pragma once

#include <map>
#include <optional>

#include "core/import/normal_forms.h"
#include "core/import/sharding/mesh.h"
#include "core/ir/sharding.h"

namespace tenon::source {

// Shardings are dropped unless the module has several partitions, or a mesh of several.
class Shardings {
 public:
  void Keep() { are_kept_ = true; }
  bool are_kept() const { return are_kept_; }
  absl::Status DeclareMesh(const Operation& op);

  absl::StatusOr<std::optional<Literal>> OfPort(const Dictionary& attributes) const;
  // Gives the draft its replica_groups and on_partition, if it has them.
  absl::Status ImportDevices(Draft& draft) const;
  // Passes results through the sharding ops that their source op asks for.
  absl::Status Annotate(const Operation& source, Builder& builder, Values& results) const;

  // For sdy.manual_computation, once the draft has its region.
  absl::StatusOr<Values> AddManual(Draft& draft) const;
  // For the custom calls with which GSPMD goes from an array to a tile of it, and back.
  bool ChangesView(const Operation& source) const;
  absl::StatusOr<Values> AddChangeOfView(Draft& draft) const;

 private:
  struct Parsed {
    ShardingRows rows;
    std::optional<int64_t> partition;  // As on_partition. If set, there are no rows.
  };

  absl::StatusOr<Mesh> MeshOf(const Attribute& owner) const;
  absl::StatusOr<Parsed> Parse(const Attribute& sharding) const;
  absl::StatusOr<ShardingRows> ManualRows(const Operation& manual) const;
  static absl::StatusOr<Parsed> ParseGspmd(absl::string_view text);

  std::map<std::string, Mesh> meshes_;
  bool are_kept_ = false;
};

}  // namespace tenon::source
