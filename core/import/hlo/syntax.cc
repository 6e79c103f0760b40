#include "core/import/hlo/syntax.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/import/text/elements.h"

namespace tenon::source::hlo {
namespace {

const Type* ElementNamed(absl::string_view name, Module& module) {
  std::string spelling(name);
  if (name == "pred") spelling = "i1";
  if (name == "c64") spelling = "complex<f32>";
  if (name == "c128") spelling = "complex<f64>";
  if (absl::StartsWith(name, "s") && name != "s1") spelling[0] = 'i';
  if (absl::StartsWith(name, "u")) spelling.insert(1, "i");
  if (absl::StartsWith(name, "f")) spelling = "f" + absl::AsciiStrToUpper(name.substr(1));
  if (const std::optional<ElementType> type = TypeNamed(spelling)) return module.NewElement(*type);
  return module.NewUnsupported(absl::StrCat("the element type ", name, " is not supported"));
}

int64_t ReadSize(TextScanner& in) {
  if (in.Accept("?")) return kDynamicSize;
  const bool is_bound = in.Accept("<=");
  const size_t start = in.Offset();
  const int64_t size = in.Integer();
  if (size < 0) in.Fail(start, "a size cannot be negative");
  return is_bound ? kDynamicSize : size;
}

// Tiles and memory spaces, which follow a colon, mean nothing to Tenon.
Dims ReadLayout(TextScanner& in, int64_t rank) {
  const size_t start = in.Offset();
  const Dims ascending = Sequence(rank);
  // The brace may also open the body of a computation.
  if (!in.Accept("{") ||
      !(absl::ascii_isdigit(in.Peek()) || in.Peek() == ':' || in.Peek() == '}')) {
    in.Seek(start);
    return Reversed(ascending);
  }
  Dims axes;
  while (absl::ascii_isdigit(in.Peek())) {
    axes.push_back(in.Integer());
    in.Accept(",");
  }
  if (in.Accept(":") && in.Peek() != '}') in.Unbroken();
  in.Expect("}");
  if (!std::ranges::is_permutation(axes, ascending))
    in.Fail(start, "a layout must list each axis once");
  return axes;
}

Subtree ReadSubtree(TextScanner& in, Module& module, std::vector<Leaf>& leaves) {
  const TextScanner::Nested nested(in);
  Subtree tree{.first = leaves.size(), .is_tuple = in.Peek() == '('};
  if (tree.is_tuple) {
    in.List("(", ")", [&] { tree.members.push_back(ReadSubtree(in, module, leaves)); });
  } else {
    if (in.PeekWord().empty()) in.FailExpecting("a shape");
    const absl::string_view name = in.Word();
    Dims dims;
    in.List("[", "]", [&] { dims.push_back(ReadSize(in)); });
    Dims layout = ReadLayout(in, std::ssize(dims));
    leaves.push_back({name == "token"
                          ? module.NewElement(ElementType::kToken)
                          : module.NewTensor(std::move(dims), *ElementNamed(name, module)),
                      std::move(layout)});
  }
  tree.count = leaves.size() - tree.first;
  return tree;
}

uint64_t ReadBits(TextScanner& in, ElementType type) {
  const size_t start = in.Offset();
  if (IsFloat(type)) {
    const double sign = in.Accept("-") ? -1 : 1;
    if (in.AcceptWord("inf")) return EncodeFloat(type, sign * kInfinity);
    if (in.AcceptWord("nan")) {
      if (in.Peek() == '(') in.SkipBrackets();  // The payload.
      return EncodeFloat(type, std::copysign(kNan, sign));
    }
    in.Seek(start);
  }
  return ReadElementBits(in, type);
}

void ReadAxis(TextScanner& in, const Shape& shape, int axis, Bytes& bytes) {
  if (axis == shape.rank()) return ReadElement(in, shape.type, bytes, ReadBits);
  const size_t start = in.Offset();
  int64_t count = 0;
  in.List("{", "}", [&] {
    if (in.Accept("...")) {
      in.Fail(start, "the constant's elements are left out; dump the module with large constants");
    }
    ReadAxis(in, shape, axis + 1, bytes);
    ++count;
  });
  if (count != shape.dims[axis] && (count > 0 || shape.elements() > 0)) {
    in.Fail(start, absl::StrCat("expected ", shape.dims[axis], " elements along axis ", axis,
                                " of ", ToString(shape), ", got ", count));
  }
}

Field ReadField(TextScanner& in) {
  const absl::string_view name = ReadName(in);
  in.Expect("=");
  const size_t offset = in.Offset();
  const absl::string_view text = in.Unbroken();
  if (name == "replica_groups" && absl::StartsWith(text, "mesh[")) {
    if (in.Accept(",")) in.Unbroken();  // The mesh's device_ids.
    in.Unbroken();                      // The axes.
  }
  return {name, text, offset};
}

class DocumentReader {
 public:
  DocumentReader(TextScanner& in, Module& module) : in_(in), module_(module) {}

  Document Read() {
    Document document;
    in_.ExpectWord("HloModule");
    document.name = ReadName(in_);
    document.fields = ReadFields();
    ReadTables(document.rows);
    while (!in_.AtEnd()) {
      const size_t start = in_.Offset();
      if (in_.AcceptWord("ENTRY")) {
        if (document.entry >= 0) in_.Fail(start, "there is an ENTRY already");
        document.entry = static_cast<int>(document.computations.size());
      }
      document.computations.push_back(ReadComputation());
    }
    if (document.computations.empty()) in_.FailExpecting("a computation");
    if (document.entry < 0) document.entry = static_cast<int>(document.computations.size()) - 1;
    return document;
  }

 private:
  using Names = absl::flat_hash_map<absl::string_view, int>;

  Fields ReadFields() {
    Fields fields;
    while (in_.Accept(",")) fields.push_back(ReadField(in_));
    return fields;
  }

  void ReadTables(std::vector<TableRow>& rows) {
    for (const char* table : {"FileNames", "FunctionNames", "FileLocations", "StackFrames"}) {
      if (!in_.AcceptWord(table)) continue;
      while (absl::ascii_isdigit(in_.Peek())) {
        rows.push_back({table, in_.Integer(), in_.Offset()});
        in_.Unbroken();
      }
    }
  }

  Computation ReadComputation() {
    Computation computation;
    const size_t start = in_.Offset();
    computation.position = in_.PositionOf(start);
    computation.name = ReadName(in_);
    if (in_.Peek() == '(') {  // The signature repeats what the instructions say.
      in_.List("(", ")", [&] {
        ReadName(in_);
        in_.Expect(":");
        ReadShape(in_, module_);
      });
      in_.Expect("->");
      ReadShape(in_, module_);
    }
    in_.Expect("{");
    Names names;
    do {
      const int position = static_cast<int>(computation.instructions.size());
      const size_t offset = in_.Offset();
      if (in_.AcceptWord("ROOT") && std::exchange(computation.root, position) >= 0) {
        in_.Fail(offset, "there is a ROOT already");
      }
      const Instruction& added = computation.instructions.emplace_back(ReadInstruction(names));
      if (!names.emplace(added.name, position).second) {
        in_.Fail(added.offset, absl::StrCat("the value ", added.name, " is already defined"));
      }
      if (added.opcode == "parameter") computation.parameters.push_back(position);
    } while (in_.ok() && !in_.Accept("}"));
    ReadFields();
    if (computation.root < 0) computation.root = static_cast<int>(names.size()) - 1;
    OrderParameters(computation);
    return computation;
  }

  void OrderParameters(Computation& computation) {
    std::vector<int> ordered(computation.parameters.size(), -1);
    for (const int position : computation.parameters) {
      const Instruction& parameter = computation.instructions[position];
      const int64_t number = parameter.parameter_number;
      if (number < 0 || number >= std::ssize(ordered) || ordered[number] >= 0) {
        return in_.Fail(parameter.offset, absl::StrCat("the parameters must be numbered from 0 to ",
                                                       ordered.size() - 1, ", each once"));
      }
      ordered[number] = position;
    }
    computation.parameters = std::move(ordered);
  }

  Instruction ReadInstruction(const Names& names) {
    Instruction instruction;
    instruction.offset = in_.Offset();
    instruction.position = in_.PositionOf(instruction.offset);
    instruction.name = ReadName(in_);
    in_.Expect("=");
    instruction.shape = ReadShape(in_, module_);
    instruction.opcode = ReadName(in_);
    if (instruction.opcode == "parameter" || instruction.opcode == "constant") {
      in_.Expect("(");
      if (instruction.opcode == "parameter") {
        instruction.parameter_number = in_.Integer();
      } else {
        ReadConstant(instruction.shape.tree, instruction);
      }
      in_.Expect(")");
    } else {
      in_.List("(", ")", [&] { instruction.operands.push_back(ReadOperand(names)); });
    }
    instruction.fields = ReadFields();
    return instruction;
  }

  int ReadOperand(const Names& names) {
    size_t start = in_.Offset();
    const bool is_typed = in_.Peek() == '(' || (!ReadName(in_).empty() && in_.Peek() == '[');
    in_.Seek(start);
    if (is_typed) ReadShape(in_, module_);
    start = in_.Offset();
    const absl::string_view name = ReadName(in_);
    if (const auto found = names.find(name); found != names.end()) return found->second;
    in_.Fail(start, absl::StrCat("the value ", name, " is not defined"));
    return -1;
  }

  void ReadConstant(const Subtree& tree, Instruction& instruction) {
    if (tree.is_tuple) {
      in_.Expect("(");
      for (const Subtree& member : tree.members) {
        ReadConstant(member, instruction);
        in_.Accept(",");
      }
      return in_.Expect(")");
    }
    const Type& type = *instruction.shape.leaves[tree.first].type;
    if (type.kind == Type::Kind::kUnsupported) {
      return in_.Fail(instruction.offset, type.problem, absl::StatusCode::kUnimplemented);
    }
    if (type.shape.type == ElementType::kToken) {
      return in_.Fail(instruction.offset, "a constant cannot be a token");
    }
    Bytes bytes;
    ReadAxis(in_, type.shape, 0, bytes);
    if (in_.ok()) instruction.constants.push_back(module_.NewArray({type.shape, std::move(bytes)}));
  }

  TextScanner& in_;
  Module& module_;
};

}  // namespace

const Field* Find(const Fields& fields, absl::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

bool SeekTo(TextScanner& in, const Fields& fields, absl::string_view name) {
  const Field* field = Find(fields, name);
  if (field) in.Seek(field->offset);
  return field != nullptr;
}

Document ReadDocument(TextScanner& in, Module& module) { return DocumentReader(in, module).Read(); }

FlatShape ReadShape(TextScanner& in, Module& module) {
  FlatShape shape;
  shape.tree = ReadSubtree(in, module, shape.leaves);
  return shape;
}

absl::string_view ReadName(TextScanner& in) {
  if (in.Peek() == '%') return absl::StripPrefix(in.Name('%'), "%");
  return in.DashedWord();
}

Dims ReadIntegers(TextScanner& in) {
  Dims values;
  in.List("{", "}", [&] { values.push_back(in.Integer()); });
  return values;
}

size_t ReadPath(TextScanner& in, const FlatShape& shape) {
  const size_t start = in.Offset();
  const Subtree* tree = &shape.tree;
  for (const int64_t index : ReadIntegers(in)) {
    const bool exists = tree && index >= 0 && index < std::ssize(tree->members);
    tree = exists ? &tree->members[index] : nullptr;
  }
  if (tree && !tree->is_tuple) return tree->first;
  in.Fail(start, "the index does not lead to an array");
  return 0;
}

Fields ReadFieldsInBraces(TextScanner& in) {
  Fields fields;
  in.Expect("{");
  while (in.ok() && !in.Accept("}")) {
    fields.push_back(ReadField(in));
    in.Accept(",");
  }
  return fields;
}

std::string ReadString(TextScanner& in) {
  const size_t start = in.Offset();
  std::string text;
  if (!absl::CUnescape(in.RawString(), &text)) in.Fail(start, "unknown escape in a string");
  return text;
}

}  // namespace tenon::source::hlo
