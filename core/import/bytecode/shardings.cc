// Decodes meshes and shardings into the forms of sharding_syntax.h. The codes are those of Shardy's
// bytecode.td and StableHLO's VhloBytecode.cpp.
#include "core/import/bytecode/tables.h"
#include "core/import/text/attributes.h"

namespace tenon::source {
namespace {

// clang-format off
namespace sdy {
enum AttributeCode : uint8_t {
  kManualAxes = 0, kMeshAxis = 1, kMesh = 2, kSubAxis = 3, kAxis = 4, kDimension = 5, kSharding = 6,
  kShardings = 7, kAxisFactors = 8, kArrayFactors = 9, kRule = 10, kUnreducedSharding = 15,
  kUnreducedShardings = 16, kShardingWithReduction = 17,
};
}  // namespace sdy

namespace vhlo {
enum AttributeCode : uint8_t { kSubAxis = 21, kAxis = 22, kGroups = 23, kMeshAxis = 24, kMesh = 25 };
}  // namespace vhlo
// clang-format on

const Attribute* ReadSubAxis(Cursor& in, Module& module) {
  return module.NewDictionary(
      {{"pre_size", module.NewInt(in.SignedVarInt())}, {"size", module.NewInt(in.SignedVarInt())}});
}

}  // namespace

const Attribute* BytecodeTables::ReadOptionalAttribute(Cursor& in) {
  const auto [index, is_present] = in.FlaggedVarInt();
  return is_present ? AttributeAt(in, index) : module_.NewList({});
}

const Attribute* BytecodeTables::ReadShardyText(Cursor in) {
  TextScanner scanner(in.NullTerminated(), "its text");
  const Attribute* attribute = AttributeReader(scanner, module_).ReadAttribute();
  if (!scanner.ok()) in.Fail(scanner.status().message());
  return attribute;
}

const Attribute* BytecodeTables::DecodeShardyAttribute(Cursor in) {
  const auto read_name = [&] { return module_.NewString(std::string(StringAt(in, in.VarInt()))); };
  const auto read_list = [&] { return ReadItems(in, /*named=*/false); };
  const auto read_integers = [&] {
    Dims integers(in.Count());
    for (int64_t& integer : integers) integer = in.SignedVarInt();
    return module_.NewInts(integers);
  };
  switch (const uint64_t code = in.VarInt()) {
    case sdy::kManualAxes:
    case sdy::kArrayFactors:
    case sdy::kShardings:
    case sdy::kUnreducedShardings:
      return read_list();
    case sdy::kMeshAxis:
      return module_.NewDictionary(
          {{"name", read_name()}, {"size", module_.NewInt(in.SignedVarInt())}});
    case sdy::kMesh:
      return module_.NewDictionary({{"axes", read_list()}, {"device_ids", read_integers()}});
    case sdy::kAxisFactors:
      return read_integers();
    case sdy::kRule:
      return module_.NewDictionary(
          {{"sizes", read_integers()}, {"operands", read_list()}, {"results", read_list()}});
    case sdy::kSubAxis:
      return ReadSubAxis(in, module_);
    case sdy::kAxis:
      return module_.NewDictionary(
          {{"name", read_name()}, {"sub_axis_info", ReadOptionalAttribute(in)}});
    case sdy::kDimension:
      return module_.NewDictionary(
          {{"axes", read_list()}, {"is_closed", module_.NewInt(in.Byte())}});
    case sdy::kSharding:
    case sdy::kUnreducedSharding:
    case sdy::kShardingWithReduction: {
      Dictionary fields = {
          {"mesh", ReadAttribute(in)}, {"dimensions", read_list()}, {"replicated", read_list()}};
      if (code != sdy::kSharding) fields.push_back({"unreduced", read_list()});
      if (code == sdy::kShardingWithReduction) {
        fields.push_back({"reduction", module_.NewInt(in.SignedVarInt())});
      }
      return module_.NewDictionary(std::move(fields));
    }
    default:
      return module_.NewOpaque();
  }
}

const Attribute* BytecodeTables::DecodeVhloMeshAttribute(uint64_t code, Cursor in) {
  switch (code) {
    case vhlo::kSubAxis:
      return ReadSubAxis(in, module_);
    case vhlo::kAxis: {
      Dictionary fields = {{"name", ReadAttribute(in)}};
      if (in.VarInt() != 0) fields.push_back({"sub_axis_info", ReadAttribute(in)});
      return module_.NewDictionary(std::move(fields));
    }
    case vhlo::kGroups:
      return module_.NewDictionary({{"mesh", ReadAttribute(in)}, {"axes", ReadAttribute(in)}});
    case vhlo::kMeshAxis:
      return module_.NewDictionary(
          {{"name", ReadAttribute(in)}, {"size", module_.NewInt(in.SignedVarInt())}});
    case vhlo::kMesh:
      return module_.NewDictionary(
          {{"axes", ReadAttribute(in)}, {"device_ids", ReadOptionalAttribute(in)}});
    default:
      return module_.NewOpaque();
  }
}

}  // namespace tenon::source
