// The container is described in MLIR's docs/BytecodeFormat.md.
#include "core/import/bytecode/reader.h"

#include <array>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "core/import/bytecode/tables.h"
#include "core/import/bytecode/vhlo_ops.h"
#include "core/import/sharding/syntax.h"

namespace tenon::source {
namespace {

constexpr absl::string_view kMagic = "ML\xEFR";
constexpr uint64_t kFormatVersion = 6;  // That of every artifact since StableHLO 1.0.

enum SectionId : uint8_t {
  kStrings = 0,
  kDialects = 1,
  kEntries = 2,
  kEntryOffsets = 3,
  kOps = 4,
  kProperties = 8,
  kSectionCount = 9,
};

// Which parts an op has.
enum OpMask : uint8_t {
  kHasAttributes = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseOrders = 0x20,
  kHasProperties = 0x40,
};

constexpr int kUndefined = -1;

// The order of a value's uses means nothing to Tenon.
void SkipUseOrders(Cursor& in, size_t value_count) {
  for (uint64_t count = value_count > 1 ? in.Count() : 1; count > 0 && in.ok(); --count) {
    if (value_count > 1) in.VarInt();
    for (uint64_t uses = in.CheckCount(in.FlaggedVarInt().value); uses > 0; --uses) in.VarInt();
  }
}

// Shardy's ops hold their attributes as VHLO's do.
VhloOp OtherOp(absl::string_view dialect, absl::string_view name) {
  VhloOp op{absl::StrCat(dialect, ".", name)};
  if (dialect != "sdy") return op;
  if (name == "mesh") op.attributes = {"mesh", "sym_name"};
  if (name == "reshard" || name == "sharding_constraint") op.attributes = {"sharding"};
  if (name == "manual_computation")
    op.attributes = {"in_shardings", "manual_axes", "out_shardings"};
  if (name == "sharding_group") op.attributes = {"group_id"};
  if (name == "constant") op.attributes = {"value"};
  // Of a collective, only the sharding of its result matters.
  if (IsShardyCollective(op.name)) op.attributes = {"out_sharding"};
  if (name == "all_gather" || name == "sharded_to_unreduced" || name == "replicated_to_unreduced")
    op.attributes = {"axes", "out_sharding"};
  return op;
}

class BytecodeReader {
 public:
  BytecodeReader(BytecodeFile& file, Module& module)
      : file_(file), module_(module), tables_(module) {}

  void Read() {
    Cursor in(file_, file_.bytes);
    in.Bytes(kMagic.size());
    const uint64_t version = in.VarInt();
    const absl::string_view producer = in.NullTerminated();
    if (in.ok() && version != kFormatVersion) {
      return Refuse(absl::StrCat("it is version ", version, " of MLIR bytecode, from ",
                                 absl::CHexEscape(producer)));
    }
    std::array<std::optional<Cursor>, kSectionCount> sections;
    while (!in.AtEnd()) {
      uint8_t id = 0;
      const Cursor section = in.Section(id);
      if (in.CheckIndex(id, kSectionCount, "kind of section")) sections[id] = section;
    }
    for (const int id : {kStrings, kDialects, kEntries, kEntryOffsets, kOps, kProperties}) {
      if (!sections[id]) return in.Fail(absl::StrCat("section ", id, " is missing"));
    }
    tables_.LoadStrings(*sections[kStrings]);
    LoadDialects(*sections[kDialects]);
    tables_.LoadEntries(*sections[kEntryOffsets], *sections[kEntries], dialects_);
    LoadProperties(*sections[kProperties]);
    VisibleValues scope;
    module_.top() = ReadBlock(*sections[kOps], scope, 0);
  }

 private:
  struct OpName {
    absl::string_view dialect;
    VhloOp op;
  };

  // Operands are positions among the values of an isolated region and of those open inside it.
  struct VisibleValues {
    std::vector<int> values;
    int depth = 0;
  };

  void Refuse(absl::string_view cause) {
    file_.status.Update(Unimplemented(file_.name, ": ", cause,
                                      "; expected a portable artifact of StableHLO 1.0 to 1.27"));
  }

  void LoadDialects(Cursor in) {
    for (uint64_t count = in.Count(); count > 0; --count) {
      const auto [name, has_version] = in.FlaggedVarInt();
      dialects_.push_back(tables_.StringAt(in, name));
      if (uint8_t id = 0; has_version) in.Section(id);
    }
    in.VarInt();  // The number of op names.
    while (!in.AtEnd()) {
      const uint64_t index = in.VarInt();
      if (!in.CheckIndex(index, dialects_.size(), "dialect")) return;
      const absl::string_view dialect = dialects_[index];
      for (uint64_t count = in.Count(); count > 0; --count) {
        const absl::string_view name = tables_.StringAt(in, in.FlaggedVarInt().value);
        op_names_.push_back(
            {dialect, dialect == "vhlo" ? LookUpVhloOp(name) : OtherOp(dialect, name)});
      }
    }
  }

  void LoadProperties(Cursor in) {
    for (uint64_t count = in.Count(); count > 0; --count)
      properties_.push_back(in.Part(in.VarInt()));
  }

  void ReadProperties(Cursor in, const OpName& name, Operation& op) {
    if (op.name == "builtin.module") {
      const auto [index, is_named] = in.FlaggedVarInt();
      if (is_named) op.attributes.push_back({"sym_name", tables_.AttributeAt(in, index)});
    } else if (name.dialect != "vhlo" && name.dialect != "sdy") {
      Refuse(absl::StrCat("it holds the unversioned op ", op.name));
    }
    for (const absl::string_view key : name.op.attributes) {
      op.attributes.push_back({key, tables_.ReadAttribute(in)});
    }
  }

  int Define(Cursor& in, VisibleValues& scope, size_t& next, const Type* type, const Place* place) {
    if (!in.CheckIndex(next, scope.values.size(), "room in its region for value")) return 0;
    return scope.values[next++] = module_.NewValue(type, place);
  }

  Block ReadRegion(Cursor& in, VisibleValues& scope) {
    const uint64_t block_count = in.VarInt();
    if (block_count > 1) in.Fail("a region may have only one block");
    if (scope.depth >= kMaxNesting) {
      in.Fail(absl::StrCat("nesting exceeds the limit of ", kMaxNesting, " levels"));
    }
    if (block_count == 0 || !in.ok()) return {};
    const size_t first = scope.values.size();
    scope.values.resize(first + in.Count(), kUndefined);
    ++scope.depth;
    Block block = ReadBlock(in, scope, first);
    --scope.depth;
    scope.values.resize(first);
    return block;
  }

  // `next` is the position of the next value that the block defines.
  Block ReadBlock(Cursor& in, VisibleValues& scope, size_t next) {
    Block block;
    const auto [op_count, has_arguments] = in.FlaggedVarInt();
    if (has_arguments) {
      for (uint64_t count = in.Count(); count > 0 && in.ok(); --count) {
        const auto [type, has_place] = in.FlaggedVarInt();
        const Place* place = has_place ? tables_.ReadPlace(in) : nullptr;
        block.arguments.push_back(Define(in, scope, next, tables_.TypeAt(in, type), place));
      }
      if (in.Byte() != 0) SkipUseOrders(in, block.arguments.size());
    }
    for (uint64_t i = 0; i < op_count && in.ok(); ++i) block.ops.push_back(ReadOp(in, scope, next));
    return block;
  }

  Operation ReadOp(Cursor& in, VisibleValues& scope, size_t& next) {
    const uint64_t name = in.VarInt();
    if (!in.CheckIndex(name, op_names_.size(), "op name")) return {};
    Operation op{.name = op_names_[name].op.name};
    const uint8_t mask = in.Byte();
    const auto count_of = [&](OpMask part) { return (mask & part) != 0 ? in.Count() : 0; };
    op.place = tables_.ReadPlace(in);
    if ((mask & kHasAttributes) != 0) op.attributes = tables_.ReadAttribute(in)->items;
    if ((mask & kHasProperties) != 0) {
      const uint64_t index = in.VarInt();
      if (!in.CheckIndex(index, properties_.size(), "set of properties")) return {};
      ReadProperties(properties_[index], op_names_[name], op);
    }
    for (uint64_t count = count_of(kHasResults); count > 0 && in.ok(); --count) {
      op.results.push_back(Define(in, scope, next, tables_.ReadType(in), nullptr));
    }
    for (uint64_t count = count_of(kHasOperands); count > 0; --count) {
      const uint64_t position = in.VarInt();
      if (!in.CheckIndex(position, scope.values.size(), "value")) return {};
      if (scope.values[position] == kUndefined) in.Fail("a value is used before it is defined");
      op.operands.push_back(scope.values[position]);
    }
    if ((mask & kHasSuccessors) != 0) in.Fail("a region may have only one block");
    if ((mask & kHasUseOrders) != 0) SkipUseOrders(in, op.results.size());
    if ((mask & kHasRegions) != 0) ReadRegions(in, scope, op);
    return op;
  }

  // Regions that capture nothing are in a section of their own, and number their values afresh.
  void ReadRegions(Cursor& in, VisibleValues& scope, Operation& op) {
    const auto [region_count, is_isolated] = in.FlaggedVarInt();
    uint8_t id = 0;
    Cursor section = is_isolated ? in.Section(id) : in;
    VisibleValues isolated{.depth = scope.depth};
    for (uint64_t i = 0; i < region_count && in.ok(); ++i) {
      op.regions.push_back(is_isolated ? ReadRegion(section, isolated) : ReadRegion(in, scope));
    }
  }

  BytecodeFile& file_;
  Module& module_;
  BytecodeTables tables_;
  std::vector<absl::string_view> dialects_;
  std::vector<OpName> op_names_;
  std::vector<Cursor> properties_;
};

}  // namespace

bool IsBytecode(absl::string_view bytes) { return absl::StartsWith(bytes, kMagic); }

absl::Status ReadBytecode(absl::string_view bytes, absl::string_view source_name, Module& module) {
  BytecodeFile file{bytes, source_name};
  BytecodeReader(file, module).Read();
  return file.status;
}

}  // namespace tenon::source
