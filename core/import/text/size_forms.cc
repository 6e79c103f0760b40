// The pretty forms of the dialects in which exporters compute sizes: arith, math, tensor and shape.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/import/text/operations.h"

namespace tenon::source {

// [PREDICATE,] OPERANDS [, "MESSAGE"] FLAGS [{attributes}] [: TYPES [-> | to TYPE]]
OperationReader::Types OperationReader::ReadSizeForm(Operation& op) {
  if (absl::StartsWith(op.name, "arith.cmp")) {
    op.attributes.push_back({"predicate", module_.NewString(std::string(in_.Word()))});
    in_.Expect(",");
  }
  const auto read_operand = [&] { op.operands.push_back(ReadOperand()); };
  for (bool has_more = in_.Peek() == '%'; has_more; has_more = in_.Accept(",")) {
    if (in_.Peek() == '"') {
      op.attributes.push_back({"msg", module_.NewString(in_.String())});
    } else {
      read_operand();
    }
  }
  if (op.name == "tensor.empty") in_.List("(", ")", read_operand);
  if (op.name == "tensor.extract") in_.List("[", "]", read_operand);
  if (op.name == "shape.const_shape")
    op.attributes.push_back({"shape", attributes_.ReadAttribute()});
  // These only allow an op to be less careful.
  while (in_.AcceptWord("overflow") || in_.AcceptWord("fastmath") || in_.AcceptWord("exact") ||
         in_.AcceptWord("nneg")) {
    if (in_.Peek() == '<') in_.SkipBrackets();
  }
  attributes_.ReadOptionalDictionary(op.attributes);
  return ReadSizeTypes(op);
}

// Many of these forms state their operands' types, and leave the result's to be known.
OperationReader::Types OperationReader::ReadSizeTypes(const Operation& op) {
  const Type* boolean = module_.NewElement(ElementType::kBool);
  if (op.name == "cf.assert") return {};
  if (op.name == "shape.assuming_all" || op.name == "shape.cstr_require") return {boolean};
  in_.Expect(":");
  const Type* stated = attributes_.ReadTypes().back();
  if (in_.Accept("->") || in_.AcceptWord("to")) return {attributes_.ReadType()};
  if (absl::StartsWith(op.name, "shape.cstr_")) return {boolean};
  if (op.name == "tensor.dim" || op.name == "tensor.rank")
    return {module_.NewElement(ElementType::kI64)};
  if (op.name == "tensor.extract") return {module_.NewElement(stated->shape.type)};
  if (absl::StartsWith(op.name, "arith.cmp"))
    return {module_.NewTensor(stated->shape.dims, *boolean)};
  return {stated};
}

// %witness [-> (TYPES)] {...}
OperationReader::Types OperationReader::ReadAssuming(Operation& op) {
  op.operands.push_back(ReadOperand());
  Types results = in_.Accept("->") ? attributes_.ReadResultTypes() : Types();
  op.regions.push_back(ReadRegion({}));
  attributes_.ReadOptionalDictionary(op.attributes);
  return results;
}

// true, or 2 : index, or as any other constant
OperationReader::Types OperationReader::ReadArithConstant(Operation& op) {
  attributes_.ReadOptionalDictionary(op.attributes);
  const bool is_number = absl::ascii_isdigit(in_.Peek()) || in_.Peek() == '-';
  if (!is_number && in_.PeekWord() != "true" && in_.PeekWord() != "false") return ReadConstant(op);
  const Type* type = module_.NewElement(ElementType::kBool);
  if (is_number) {
    const size_t start = in_.Offset();
    in_.Number();
    in_.Expect(":");
    type = attributes_.ReadType();
    in_.Seek(start);
  }
  op.attributes.push_back({"value", attributes_.ReadAttribute()});
  return {type};
}

void OperationReader::MakeScalarAnArray(Operation& constant, const Types& results) {
  if (results.size() != 1 || results[0]->kind != Type::Kind::kElement) return;
  const Shape& shape = results[0]->shape;
  for (auto& [name, value] : constant.attributes) {
    if (name != "value" || IsComplex(shape.type)) continue;
    if (value->kind == Attribute::Kind::kInt && !IsFloat(shape.type)) {
      value = module_.NewArray(Literal::FromInts(shape, Dims{value->integer}));
    } else if (value->kind == Attribute::Kind::kFloat && IsFloat(shape.type)) {
      value = module_.NewArray(Literal::Splat(shape, value->number));
    }
  }
}

}  // namespace tenon::source
