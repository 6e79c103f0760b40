// A sort finds the order once and gathers each operand by it. Where the comparator only compares a
// function of each side, that function becomes an unsigned key, which sorts in linear time.
#include <set>

#include "core/passes/expand/expansions.h"

namespace tenon {
namespace {

// Whether `right` is computed from the comparator's odd parameters exactly as `left` is from the
// even ones.
bool AreMirrored(Value left, Value right) {
  std::vector<std::pair<Value, Value>> pending = {{left, right}};
  std::set<std::pair<int, int>> seen;
  while (!pending.empty()) {
    const Op& a = *pending.back().first.op;
    const Op& b = *pending.back().second.op;
    pending.pop_back();
    if (!seen.emplace(a.id, b.id).second) continue;
    if (a.opcode != b.opcode || a.shapes != b.shapes) return false;
    if (a.opcode == Opcode::kParameter) {
      const int64_t position = a.attrs.Int(Attr::kIndex);
      if (position % 2 != 0 || b.attrs.Int(Attr::kIndex) != position + 1) return false;
    } else if (a.attrs != b.attrs) {
      return false;
    }
    for (size_t i = 0; i < a.operands.size(); ++i) {
      pending.emplace_back(a.operands[i], b.operands[i]);
    }
  }
  return true;
}

// Unsigned integers that ascend as `x` does. Outside the total order, the two zeros are equal, and
// so are all NaNs, which come last.
Tensor AscendingKey(Tensor x, bool total_order) {
  if (IsNarrowFloat(x.type()) && BitWidth(x.type()) != 16) x = Convert(x, ElementType::kF32);
  if (BitWidth(x.type()) < 8) {
    x = Convert(x, IntegerType(8, IsSigned(x.type())));
  }
  if (IsUnsigned(x.type())) return x;
  const int width = BitWidth(x.type());
  const Tensor bits =
      Bitcast(IsFloat(x.type()) && !total_order ? x + 0 : x, IntegerType(width, false));
  Tensor flipped = BitsLike(bits, uint64_t{1} << (width - 1));
  if (IsFloat(x.type())) {
    flipped = flipped | Shift(Opcode::kShiftRightArithmetic, bits, width - 1);
  }
  if (!IsFloat(x.type()) || total_order) return bits ^ flipped;
  return Select(Eq(x, x), bits ^ flipped, Not(SplatLike(bits, 0)));
}

std::optional<Tensor> ExtractKey(const Graph& comparator, const Tensors& operands) {
  const Op& test = *comparator.results[0].op;
  if (test.opcode != Opcode::kCompare || IsComplex(test.operands[0].type()) ||
      !IsElementwiseRegion(comparator)) {
    return std::nullopt;
  }
  const auto direction = test.attrs.Enum<Comparison>(Attr::kComparisonDirection);
  const bool swapped = AreMirrored(test.operands[1], test.operands[0]);
  if ((direction != Comparison::kLt && direction != Comparison::kGt) ||
      (!swapped && !AreMirrored(test.operands[0], test.operands[1]))) {
    return std::nullopt;
  }
  Tensors both_sides;
  for (const Tensor operand : operands) both_sides.insert(both_sides.end(), 2, operand);
  const Tensor key = AscendingKey(ApplyToElements(comparator, both_sides, {test.operands[0]})[0],
                                  test.attrs.Bool(Attr::kTotalOrder));
  return (direction == Comparison::kGt) != swapped ? Not(key) : key;
}

bool IsPosition(Value x, int64_t axis) {
  return x.op->opcode == Opcode::kIota && x.op->attrs.Int(Attr::kIotaDimension) == axis &&
         IsInteger(x.type());
}

}  // namespace

Tensors ExpandSort(const Op& op, const Tensors& operands) {
  const int64_t axis = op.attrs.Int(Attr::kDimension);
  const int64_t last = op.shape().rank() - 1;
  Tensors rows;
  for (const Tensor operand : operands) rows.push_back(MoveAxis(operand, axis, last));
  const Attributes all = {{Attr::kK, op.shape().dims[axis]}};
  const std::optional<Tensor> key = ExtractKey(*op.regions[0], rows);
  const Tensor order = key ? Emit(Opcode::kSortOrder, {*key}, all)[0]
                           : Emit(Opcode::kSortOrder, rows, all, op.regions)[0];
  Tensors sorted;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Tensor row = IsPosition(operands[i], axis) ? Convert(order, rows[i].type())
                                                     : TakeAlongLastAxis(rows[i], order);
    sorted.push_back(MoveAxis(row, last, axis));
  }
  return sorted;
}

Tensors ExpandTopK(const Op& op, Tensor x) {
  const Tensor order = Emit(Opcode::kSortOrder, {Not(AscendingKey(x, /*total_order=*/true))},
                            {{Attr::kK, op.attrs.Int(Attr::kK)}})[0];
  return {TakeAlongLastAxis(x, order), order};
}

}  // namespace tenon
