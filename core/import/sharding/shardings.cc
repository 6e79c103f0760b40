#include "core/import/sharding/shardings.h"

#include "absl/strings/match.h"
#include "core/import/import_attributes.h"
#include "core/import/sharding/syntax.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

using Role = ShardingRow::Role;

constexpr absl::string_view kToTile = "SPMDFullToShardShape";
constexpr absl::string_view kToArray = "SPMDShardToFullShape";

absl::Status AppendRows(const Mesh& mesh, const Dictionary& axes, ShardingRow row,
                        ShardingRows& rows) {
  for (const NamedAttribute& axis : axes) {
    TENON_ASSIGN_OR_RETURN(row.positions, mesh.PositionsAlong(*axis.value));
    rows.push_back(row);
  }
  return absl::OkStatus();
}

// One for each result, or for the first few.
std::vector<const Attribute*> ShardingsOf(const Operation& op) {
  std::vector<const Attribute*> shardings;
  if (const Attribute* list = Find(op.attributes, "sdy.sharding")) {
    for (const NamedAttribute& item : list->items) shardings.push_back(item.value);
  } else if (const Attribute* text = Find(op.attributes, "mhlo.sharding")) {
    shardings = {text};
  } else if (op.name == "sdy.sharding_constraint" || op.name == "sdy.reshard") {
    if (const Attribute* one = Find(op.attributes, "sharding")) shardings = {one};
  } else if (const Attribute* wanted = Find(op.attributes, "out_sharding")) {
    shardings = {wanted};
  }
  return shardings;
}

// GSPMD lists the axes that a constraint leaves open in its backend_config.
void AppendOpenAxes(const Operation& op, ShardingRows& rows) {
  TextScanner in(FindString(op.attributes, "backend_config"), "backend_config");
  if (!in.AcceptWord("unspecified_dims") || !in.Accept("=")) return;
  in.List("[", "]", [&] { rows.push_back({.role = Role::kOpen, .axis = in.Integer()}); });
}

}  // namespace

absl::Status Shardings::DeclareMesh(const Operation& op) {
  const Attribute* attribute = Find(op.attributes, "mesh");
  if (attribute == nullptr) return InvalidArgument("the attribute mesh is missing");
  TENON_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Import(*attribute));
  are_kept_ |= mesh.size() > 1;
  meshes_.insert_or_assign(std::string(FindString(op.attributes, "sym_name")), std::move(mesh));
  return absl::OkStatus();
}

absl::StatusOr<Mesh> Shardings::MeshOf(const Attribute& owner) const {
  const Attribute* mesh = Find(owner.items, "mesh");
  if (mesh == nullptr) return InvalidArgument("expected an attribute that names a mesh");
  if (mesh->kind != Attribute::Kind::kString) return Mesh::Import(*mesh);
  const auto found = meshes_.find(mesh->text);
  if (found == meshes_.end()) return InvalidArgument("there is no mesh @", mesh->text);
  return found->second;
}

absl::StatusOr<Shardings::Parsed> Shardings::Parse(const Attribute& sharding) const {
  if (sharding.kind == Attribute::Kind::kString) return ParseGspmd(sharding.text);
  TENON_ASSIGN_OR_RETURN(const Mesh mesh, MeshOf(sharding));
  Parsed parsed{.partition = mesh.OnlyPartition()};
  if (parsed.partition) return parsed;
  int64_t axis = 0;
  for (const auto& [name, dimension] : ItemsOf(sharding, "dimensions")) {
    TENON_RETURN_IF_ERROR(
        AppendRows(mesh, ItemsOf(*dimension, "axes"), {.axis = axis}, parsed.rows));
    if (FindInt(dimension->items, "is_closed", 1) == 0) {
      parsed.rows.push_back({.role = Role::kOpen, .axis = axis});
    }
    ++axis;
  }
  const int64_t reduction = FindInt(sharding.items, "reduction", 0);
  const Role role = reduction == 1   ? Role::kPartialMaximum
                    : reduction == 2 ? Role::kPartialMinimum
                                     : Role::kPartialSum;
  TENON_RETURN_IF_ERROR(AppendRows(mesh, ItemsOf(sharding, "unreduced"), {role}, parsed.rows));
  return parsed;
}

// {devices=[2,1,2]<=[4] last_tile_dim_replicate}. The first of a tuple's speaks for all.
absl::StatusOr<Shardings::Parsed> Shardings::ParseGspmd(absl::string_view text) {
  TextScanner in(text, "mhlo.sharding");
  in.Expect("{");
  in.Accept("{");
  if (in.AcceptWord("replicated") || in.AcceptWord("unknown")) return Parsed{};
  if (in.AcceptWord("manual")) return Parsed{.partition = kEveryPartition};
  const bool is_maximal = in.AcceptWord("maximal");
  in.ExpectWord(is_maximal ? "device" : "devices");
  in.Expect("=");
  Parsed parsed;
  if (is_maximal) parsed.partition = in.Integer();
  const DeviceArray tiles = is_maximal ? DeviceArray{} : ReadDeviceArray(in);
  const bool has_copies = in.AcceptWord("last_tile_dim_replicate");
  TENON_RETURN_IF_ERROR(in.status());
  if (in.Peek() != '}') {
    return Unimplemented("the sharding ", text, " is not supported; use Shardy's form of it");
  }
  TENON_ASSIGN_OR_RETURN(const Mesh mesh, Mesh::Create(tiles.dims, tiles.devices));
  for (int64_t axis = 0; axis < std::ssize(tiles.dims) - (has_copies ? 1 : 0); ++axis) {
    parsed.rows.push_back({.axis = axis, .positions = mesh.PositionsAlong(axis)});
  }
  return parsed;
}

absl::StatusOr<std::optional<Literal>> Shardings::OfPort(const Dictionary& attributes) const {
  if (const Attribute* table = Find(attributes, "tenon.sharding")) {
    TENON_RETURN_IF_ERROR(FromShardingTable(table->array).status());
    return table->array;
  }
  const Attribute* sharding = Find(attributes, "sdy.sharding");
  if (sharding == nullptr) sharding = Find(attributes, "mhlo.sharding");
  if (sharding == nullptr || !are_kept_) return std::nullopt;
  TENON_ASSIGN_OR_RETURN(const Parsed parsed, Parse(*sharding));
  return ToShardingTable(parsed.rows);
}

absl::Status Shardings::ImportDevices(Draft& draft) const {
  const Operation& source = draft.source;
  const Attribute* groups = Find(source.attributes, "replica_groups");
  if (groups != nullptr && groups->kind == Attribute::Kind::kArray) {
    draft.op.attrs.Set(Attr::kReplicaGroups, groups->array);
  } else if (groups != nullptr) {
    TENON_ASSIGN_OR_RETURN(const Mesh mesh, MeshOf(*groups));
    TENON_ASSIGN_OR_RETURN(const Groups listed, mesh.GroupsAlong(ItemsOf(*groups, "axes")));
    draft.op.attrs.Set(Attr::kReplicaGroups, ToTable(listed));
  }
  if (!are_kept_) return absl::OkStatus();
  const std::vector<const Attribute*> shardings = ShardingsOf(source);
  if (shardings.empty() || absl::StartsWith(source.name, "sdy.")) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const Parsed parsed, Parse(*shardings[0]));
  if (parsed.partition) draft.op.attrs.Set(Attr::kOnPartition, *parsed.partition);
  return absl::OkStatus();
}

absl::Status Shardings::Annotate(const Operation& source, Builder& builder, Values& results) const {
  if (!are_kept_) return absl::OkStatus();
  const std::vector<const Attribute*> shardings = ShardingsOf(source);
  if (shardings.size() != results.size()) return absl::OkStatus();
  for (size_t i = 0; i < results.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(Parsed parsed, Parse(*shardings[i]));
    if (parsed.partition || results[i].type() == ElementType::kToken) continue;
    AppendOpenAxes(source, parsed.rows);
    results[i] = Emit(Opcode::kSharding, {{results[i], &builder}},
                      {{Attr::kSharding, ToShardingTable(parsed.rows)}})[0];
  }
  return absl::OkStatus();
}

absl::StatusOr<ShardingRows> Shardings::ManualRows(const Operation& manual) const {
  const Attribute attributes{.items = manual.attributes};
  ShardingRows rows;
  std::vector<Mesh> candidates;  // For the mesh of the manual axes, which the op does not name.
  int64_t array = 0;
  for (const char* name : {"in_shardings", "out_shardings"}) {
    for (const NamedAttribute& sharding : ItemsOf(attributes, name)) {
      TENON_ASSIGN_OR_RETURN(Parsed parsed, Parse(*sharding.value));
      for (ShardingRow& row : parsed.rows) rows.emplace_back(std::move(row)).array = array;
      ++array;
      if (!candidates.empty() && candidates.back().size() > 1) continue;
      TENON_ASSIGN_OR_RETURN(candidates.emplace_back(), MeshOf(*sharding.value));
    }
  }
  if (array != std::ssize(manual.operands) + std::ssize(manual.results)) {
    return InvalidArgument("expected a sharding for each operand and result");
  }
  for (const auto& [name, mesh] : meshes_) candidates.push_back(mesh);
  for (const Mesh& mesh : candidates) {
    ShardingRows axes;
    if (!AppendRows(mesh, ItemsOf(attributes, "manual_axes"), {Role::kManual}, axes).ok()) continue;
    rows.insert(rows.end(), axes.begin(), axes.end());
    return rows;
  }
  return InvalidArgument("no mesh has its manual_axes");
}

absl::StatusOr<Values> Shardings::AddManual(Draft& draft) const {
  if (!are_kept_) {
    draft.op.attrs = {{Attr::kName, std::string("manual_computation")}};
    return AddInNormalForm(draft, Opcode::kCall);
  }
  TENON_ASSIGN_OR_RETURN(const ShardingRows rows, ManualRows(draft.source));
  draft.op.attrs = {{Attr::kSharding, ToShardingTable(rows)}};
  return AddInNormalForm(draft, Opcode::kManual);
}

bool Shardings::ChangesView(const Operation& source) const {
  if (!are_kept_) return false;
  const absl::string_view target = FindString(source.attributes, "call_target_name");
  return target == kToTile || target == kToArray;
}

// Between the two calls, tiles pass for arrays that are not split, which the partitioner leaves be.
absl::StatusOr<Values> Shardings::AddChangeOfView(Draft& draft) const {
  Op& op = draft.op;
  if (op.operands.size() != 1 || op.shapes.size() != 1) {
    return InvalidArgument("expected 1 operand and 1 result");
  }
  const bool to_tile = op.attrs.String(Attr::kCallTargetName) == kToTile;
  ShardingRows rows;
  if (to_tile) {
    TENON_ASSIGN_OR_RETURN(rows,
                           FromShardingTable(op.operands[0].op->attrs.Array(Attr::kSharding)));
  } else {
    TENON_ASSIGN_OR_RETURN(Parsed parsed,
                           ParseGspmd(FindString(draft.source.attributes, "mhlo.sharding")));
    rows = std::move(parsed.rows);
  }
  std::erase_if(rows, [](const ShardingRow& row) { return row.role != Role::kSplit; });
  for (size_t i = rows.size(); i-- > 0;) {
    rows[i].array = to_tile ? 0 : 1;
    rows.push_back({.role = Role::kManual, .positions = rows[i].positions});
  }
  op.attrs = {{Attr::kSharding, ToShardingTable(rows)}};
  op.regions = {MakeRegion(draft.builder, {to_tile ? op.shape() : op.operands[0].shape()},
                           [](const Tensors& tile) { return tile; })};
  TENON_RETURN_IF_ERROR(draft.builder.status());
  return AddInNormalForm(draft, Opcode::kManual);
}

}  // namespace tenon::source
