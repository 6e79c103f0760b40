// A sort finds the order once and gathers each operand by it. Where the comparator only compares a
// function of each side, that function becomes an unsigned key, which sorts in linear time. So do
// several such functions, of which each decides where those before it tie.
#include <ranges>
#include <set>

#include "core/passes/expand/expansions.h"

namespace tenon {
namespace {

// Each key is a sort of its own, where a comparator mostly stops at the first.
constexpr size_t kMaxKeys = 4;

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

// Whether the test compares a function of one side with that of the other, by < or >.
bool ComparesKeys(const Op& test) {
  if (test.opcode != Opcode::kCompare || IsComplex(test.operands[0].type())) return false;
  const auto direction = test.attrs.Enum<Comparison>(Attr::kComparisonDirection);
  return (direction == Comparison::kLt || direction == Comparison::kGt) &&
         (AreMirrored(test.operands[0], test.operands[1]) ||
          AreMirrored(test.operands[1], test.operands[0]));
}

// Whether `tie` holds exactly where the keys of `test` are equal.
bool IsTieOf(const Op& tie, const Op& test) {
  const bool is_total = test.attrs.Bool(Attr::kTotalOrder);
  return tie.opcode == Opcode::kCompare && tie.operands == test.operands &&
         tie.attrs.Enum<Comparison>(Attr::kComparisonDirection) == Comparison::kEq &&
         (!IsFloat(test.operands[0].type()) || (is_total && tie.attrs.Bool(Attr::kTotalOrder)));
}

// The tests of a comparator of the form `test | (tie & rest)`, from the first to decide on, or
// none.
std::vector<const Op*> TestsOf(const Graph& comparator) {
  std::vector<const Op*> tests;
  const Op* rest = comparator.results[0].op;
  while (rest->opcode == Opcode::kOr) {
    const Op& test = *rest->operands[0].op;
    const Op& otherwise = *rest->operands[1].op;
    if (!ComparesKeys(test) || otherwise.opcode != Opcode::kAnd ||
        !IsTieOf(*otherwise.operands[0].op, test)) {
      return {};
    }
    tests.push_back(&test);
    rest = otherwise.operands[1].op;
  }
  tests.push_back(rest);
  return ComparesKeys(*rest) && IsElementwiseRegion(comparator) ? tests : std::vector<const Op*>();
}

Tensor KeyOf(const Graph& comparator, const Op& test, const Tensors& operands) {
  Tensors both_sides;
  for (const Tensor operand : operands) both_sides.insert(both_sides.end(), 2, operand);
  const Tensor key = AscendingKey(ApplyToElements(comparator, both_sides, {test.operands[0]})[0],
                                  test.attrs.Bool(Attr::kTotalOrder));
  const bool is_greater =
      test.attrs.Enum<Comparison>(Attr::kComparisonDirection) == Comparison::kGt;
  return is_greater != AreMirrored(test.operands[1], test.operands[0]) ? Not(key) : key;
}

// Sorts by the last key first. Each sort keeps the order that the one before gave its ties.
Tensor OrderByKeys(const Graph& comparator, const std::vector<const Op*>& tests,
                   const Tensors& rows) {
  Tensor order;
  for (const Op* test : std::views::reverse(tests)) {
    const Tensor key = KeyOf(comparator, *test, rows);
    const Tensor next = Emit(Opcode::kSortOrder, {order ? TakeAlongLastAxis(key, order) : key},
                             {{Attr::kK, key.dims().back()}})[0];
    order = order ? TakeAlongLastAxis(order, next) : next;
  }
  return order;
}

// The position of each row's first least key.
Tensor FindLeast(Tensor keys) {
  const int64_t last = keys.rank() - 1;
  const Tensor least =
      Broadcast(Reduce(keys, Opcode::kMinimum, {last}), keys.dims(), Sequence(last));
  const Tensor position = Iota(*keys.builder, {ElementType::kI32, keys.dims()}, last);
  const Tensor first = Reduce(Select(Eq(keys, least), position, SplatLike(position, INT32_MAX)),
                              Opcode::kMinimum, {last});
  return Reshape(first, Join(first.dims(), {1}));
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
  const std::vector<const Op*> tests = TestsOf(*op.regions[0]);
  const Tensor order =
      tests.empty() || tests.size() > kMaxKeys
          ? Emit(Opcode::kSortOrder, rows, {{Attr::kK, op.shape().dims[axis]}}, op.regions)[0]
          : OrderByKeys(*op.regions[0], tests, rows);
  Tensors sorted;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Tensor row = IsPosition(operands[i], axis) ? Convert(order, rows[i].type())
                                                     : TakeAlongLastAxis(rows[i], order);
    sorted.push_back(MoveAxis(row, last, axis));
  }
  return sorted;
}

Tensors ExpandTopK(const Op& op, Tensor x) {
  const Tensor keys = Not(AscendingKey(x, /*total_order=*/true));
  const int64_t k = op.attrs.Int(Attr::kK);
  const Tensor order =
      k == 1 ? FindLeast(keys) : Emit(Opcode::kSortOrder, {keys}, {{Attr::kK, k}})[0];
  return {TakeAlongLastAxis(x, order), order};
}

}  // namespace tenon
