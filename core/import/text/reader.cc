#include "core/import/text/reader.h"

#include <algorithm>
#include <limits>

#include "core/import/text/operations.h"

namespace tenon::source {

absl::Status ReadText(absl::string_view text, absl::string_view source_name, Module& module) {
  TextScanner in(text, source_name);
  OperationReader(in, module).ReadFile();
  return in.status();
}

void OperationReader::ReadFile() {
  while (!in_.AtEnd()) {
    if (!attributes_.ReadOptionalDefinition()) module_.top().ops.push_back(ReadOperation());
  }
  attributes_.ResolveResources();
}

Operation OperationReader::ReadOperation() {
  Operation op;
  const size_t start = in_.Offset();
  const TextScanner::Position position = in_.PositionOf(start);
  op.line = position.line;
  op.column = position.column;

  std::vector<NamedValues> groups;
  int64_t named_count = 0;
  if (in_.Peek() == '%') {
    do {
      NamedValues& group = groups.emplace_back(ReadValueName());
      if (in_.Accept(":")) {
        group.count = std::clamp<int64_t>(in_.Integer(), 0, std::numeric_limits<int>::max());
      }
      named_count += group.count;
    } while (in_.Accept(","));
    in_.Expect("=");
  }

  const size_t name_offset = in_.Offset();
  const bool is_generic = in_.Peek() == '"';
  if (!is_generic && in_.PeekWord().empty()) in_.FailExpecting("an op");
  op.name = is_generic ? in_.String() : std::string(in_.Word());
  const Types types = is_generic ? ReadGeneric(op) : ReadPretty(op, name_offset);
  if (op.name == "arith.constant") MakeScalarAnArray(op, types);
  op.place = attributes_.ReadOptionalLocation();

  if (!groups.empty() && named_count != std::ssize(types)) {
    in_.Fail(start, absl::StrCat("the result count of ", op.name, " is ", types.size(), ", but ",
                                 named_count, " are named"));
  }
  if (!in_.ok()) return op;
  int next = module_.value_count();
  for (const Type* type : types) op.results.push_back(module_.NewValue(type));
  for (NamedValues& group : groups) {
    group.first = next;
    next += static_cast<int>(group.count);
    Define(group);
  }
  return op;
}

OperationReader::Types OperationReader::ReadGeneric(Operation& op) {
  in_.List("(", ")", [&] { op.operands.push_back(ReadOperand()); });
  if (in_.Accept("<")) {
    attributes_.ReadOptionalDictionary(op.attributes);
    in_.Expect(">");
  }
  if (in_.Peek() == '(') ReadRegions(op);
  attributes_.ReadOptionalDictionary(op.attributes);
  in_.Expect(":");
  return ReadFunctionType(op);
}

OperationReader::Types OperationReader::ReadFunctionType(const Operation& op) {
  const size_t start = in_.Offset();
  if (in_.Peek() != '(') in_.FailExpecting("a function type");
  CheckOperandTypes(op, attributes_.ReadResultTypes(), start);
  in_.Expect("->");
  return attributes_.ReadResultTypes();
}

void OperationReader::CheckOperandTypes(const Operation& op, const Types& declared, size_t offset) {
  if (declared.size() != op.operands.size()) {
    in_.Fail(offset, absl::StrCat("the operand count of ", op.name, " is ", op.operands.size(),
                                  ", but its type lists ", declared.size()));
  }
  for (size_t i = 0; in_.ok() && i < declared.size(); ++i) {
    const Type& actual = *module_.value(op.operands[i]).type;
    if (actual.kind == Type::Kind::kValue && declared[i]->kind == Type::Kind::kValue &&
        actual.shape != declared[i]->shape) {
      in_.Fail(offset, absl::StrCat("operand ", i, " of ", op.name, " is ", ToString(actual.shape),
                                    ", but is declared as ", ToString(declared[i]->shape)));
    }
  }
}

void OperationReader::ReadRegions(Operation& op) {
  in_.List("(", ")", [&] { op.regions.push_back(ReadRegion({})); });
}

Block OperationReader::ReadRegion(Arguments arguments) {
  const TextScanner::Nested nested(in_);
  in_.Expect("{");
  if (in_.Peek() == '^' && arguments.empty()) {
    in_.Name('^');
    if (in_.Peek() == '(') arguments = ReadArguments();
    in_.Expect(":");
  }
  Block block;
  const size_t outer_count = defined_.size();
  for (Argument& argument : arguments) {
    argument.group.first = module_.NewValue(argument.type, argument.place);
    block.arguments.push_back(argument.group.first);
    Define(argument.group);
  }
  while (in_.ok() && !in_.Accept("}")) {
    if (in_.AtEnd()) in_.FailExpecting("'}'");
    if (in_.Peek() == '^') in_.Fail(in_.Offset(), "a region may have only one block");
    block.ops.push_back(ReadOperation());
  }
  for (; defined_.size() > outer_count; defined_.pop_back()) visible_.erase(defined_.back());
  return block;
}

OperationReader::Argument OperationReader::ReadArgument(Dictionary* attributes) {
  Argument argument;
  // A function that is only declared does not name its arguments.
  if (!attributes || in_.Peek() == '%') {
    argument.group = ReadValueName();
    in_.Expect(":");
  }
  argument.type = attributes_.ReadType();
  if (attributes) attributes_.ReadOptionalDictionary(*attributes);
  argument.place = attributes_.ReadOptionalLocation();
  return argument;
}

OperationReader::Arguments OperationReader::ReadArguments() {
  Arguments arguments;
  in_.List("(", ")", [&] { arguments.push_back(ReadArgument()); });
  return arguments;
}

OperationReader::NamedValues OperationReader::ReadValueName() {
  const size_t offset = in_.Offset();
  return {in_.Name('%'), offset};
}

int OperationReader::ReadOperand() {
  const NamedValues used = ReadValueName();
  const int64_t index = in_.Accept("#") ? in_.Integer() : 0;
  const auto found = visible_.find(used.name);
  if (found == visible_.end()) {
    in_.Fail(used.offset, absl::StrCat("the value ", used.name, " is not defined"));
  } else if (index < 0 || index >= found->second.count) {
    in_.Fail(used.offset, absl::StrCat(used.name, " has no result #", index));
  }
  return in_.ok() ? found->second.first + static_cast<int>(index) : 0;
}

void OperationReader::Define(const NamedValues& group) {
  if (group.name.empty()) return;
  if (!visible_.emplace(group.name, group).second) {
    return in_.Fail(group.offset, absl::StrCat("the value ", group.name, " is already defined"));
  }
  defined_.push_back(group.name);
}

}  // namespace tenon::source
