// XLA's HLO text, parsed as far as all instructions are alike.
#pragma once

#include <vector>

#include "core/import/source_module.h"
#include "core/import/text/scanner.h"

namespace tenon::source::hlo {

// name=value. To read a value's parts, seek to its offset.
struct Field {
  absl::string_view name;
  absl::string_view text;
  size_t offset;
};

using Fields = std::vector<Field>;

// Null if there is none.
const Field* Find(const Fields& fields, absl::string_view name);

// Moves the scanner to a field's value, if there is such a field.
bool SeekTo(TextScanner& in, const Fields& fields, absl::string_view name);

// An array or a token.
struct Leaf {
  const Type* type;
  Dims minor_to_major;  // Row-major unless the text says otherwise.
};

// Where a shape, or a member of a tuple, lies among the leaves of the whole.
struct Subtree {
  size_t first = 0;
  size_t count = 0;
  bool is_tuple = false;
  std::vector<Subtree> members = {};
};

// A shape with its tuples flattened.
struct FlatShape {
  std::vector<Leaf> leaves;
  Subtree tree;
};

struct Instruction {
  absl::string_view name;
  absl::string_view opcode;
  FlatShape shape;
  std::vector<int> operands;  // Positions in the computation.
  Fields fields;
  int64_t parameter_number = -1;
  std::vector<const Attribute*> constants;  // One for each leaf.
  size_t offset = 0;
  TextScanner::Position position;
};

struct Computation {
  absl::string_view name;
  std::vector<Instruction> instructions;
  std::vector<int> parameters;  // Positions, by number.
  int root = -1;
  TextScanner::Position position;
};

// A row of one of the tables that describe stack frames.
struct TableRow {
  absl::string_view table;
  int64_t id;
  size_t offset;
};

struct Document {
  absl::string_view name;
  Fields fields;
  std::vector<TableRow> rows;
  std::vector<Computation> computations;
  int entry = -1;
};

// Each of these leaves its error in the scanner.
Document ReadDocument(TextScanner& in, Module& module);
FlatShape ReadShape(TextScanner& in, Module& module);
absl::string_view ReadName(TextScanner& in);  // Without the '%' that it may have.
Dims ReadIntegers(TextScanner& in);           // {1, 2}
Fields ReadFieldsInBraces(TextScanner& in);   // {a=1 b=2}
std::string ReadString(TextScanner& in);      // With C's escapes.
// Reads a path such as {1, 0}, and returns which leaf it leads to.
size_t ReadPath(TextScanner& in, const FlatShape& shape);

}  // namespace tenon::source::hlo
