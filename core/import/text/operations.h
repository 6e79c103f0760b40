// Reads the operations of MLIR text. reader.cc has the structure and the generic form, and
// pretty_forms.cc and size_forms.cc the forms that are particular to an op.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/import/source_module.h"
#include "core/import/text/attributes.h"
#include "core/import/text/scanner.h"

namespace tenon::source {

class OperationReader {
 public:
  OperationReader(TextScanner& in, Module& module)
      : in_(in), module_(module), attributes_(in, module) {}

  void ReadFile();

 private:
  using Types = std::vector<const Type*>;

  // Values with one name, numbered from `first`.
  struct NamedValues {
    absl::string_view name;
    size_t offset = 0;
    int64_t count = 1;
    int first = 0;
  };

  struct Argument {
    NamedValues group;
    const Type* type = nullptr;
    const Place* place = nullptr;
  };
  using Arguments = std::vector<Argument>;

  // Each of the methods that read the rest of an op after its name returns its result types.
  Operation ReadOperation();
  Types ReadGeneric(Operation& op);
  Types ReadFunctionType(const Operation& op);
  void ReadRegions(Operation& op);
  Block ReadRegion(Arguments arguments);
  Argument ReadArgument(Dictionary* attributes = nullptr);
  Arguments ReadArguments();
  NamedValues ReadValueName();
  int ReadOperand();
  void Define(const NamedValues& group);
  void CheckOperandTypes(const Operation& op, const Types& declared, size_t offset);

  Types ReadPretty(Operation& op, size_t offset);
  Types ReadModule(Operation& op);
  Types ReadFunction(Operation& op);
  Types ReadReturn(Operation& op);
  Types ReadConstant(Operation& op);
  Types ReadReduce(Operation& op);
  Types ReadWhile(Operation& op);
  Types ReadConvolution(Operation& op);
  Types ReadScan(Operation& op);
  Types ReadMesh(Operation& op);
  Types ReadManualComputation(Operation& op);
  Types ReadComputationBody(Operation& op);
  Types ReadNamedComputation(Operation& op);
  Types ReadShardyCollective(Operation& op);
  Types ReadCommonForm(Operation& op);
  void ReadItem(Operation& op);
  void ReadKeywordItem(Operation& op);
  void ReadSliceRanges(Operation& op);
  Types ReadTrailingTypes(const Operation& op);
  Block ApplyingRegion(absl::string_view name, const Operation& reduce, const Types& results);

  Types ReadSizeForm(Operation& op);
  Types ReadSizeTypes(const Operation& op);
  Types ReadAssuming(Operation& op);
  Types ReadArithConstant(Operation& op);
  void MakeScalarAnArray(Operation& constant, const Types& results);

  TextScanner& in_;
  Module& module_;
  AttributeReader attributes_;
  absl::flat_hash_map<absl::string_view, NamedValues> visible_;
  std::vector<absl::string_view> defined_;  // The visible names, in the order of definition.
};

}  // namespace tenon::source
