// Every elementwise op of the table is emitted or expanded, on each class of type that it accepts.
#include <gtest/gtest.h>

#include <cmath>

#include "conform/programs/client.h"
#include "conform/random/op_lists.h"
#include "core/ir/printer.h"
#include "core/ir/tensor.h"
#include "core/reference/evaluate.h"
#include "tests/kernel/run_op.h"

namespace tenon::test {
namespace {

using enum ElementType;

// Operands differ enough that no op gives another's results.
Literal Operand(ElementType type, int position) {
  const Shape shape = {type, {4}};
  const std::vector<Dims> bools = {{0, 0, 1, 1}, {0, 1, 0, 1}, {1, 1, 1, 0}};
  const std::vector<Dims> integers = {{-7, 6, 3, 100}, {2, 3, 5, 1}, {1, 4, 9, 50}};
  if (type == kBool) return Literal::FromInts(shape, bools[position]);
  if (IsInteger(type)) return Literal::FromInts(shape, integers[position]);
  const std::vector<std::vector<double>> numbers = {{-0.75, 0.375, 2, 2.5, 0.5, -1.25, 1.5, 3},
                                                    {2, 1.5, 0.625, 3, -1, 0.25, 1.75, -0.5},
                                                    {1, 3, -2, 2.75, 0.125, 2, -3, 1}};
  return Literal::FromDoubles(shape, std::span(numbers[position]).first(IsComplex(type) ? 8 : 4));
}

// Fails if the op does not accept the type.
absl::StatusOr<Region> GraphOf(Opcode opcode, const Literals& arguments) {
  Builder builder;
  Op op = {opcode};
  for (const Literal& argument : arguments)
    op.operands.push_back(builder.Parameter(argument.shape()));
  for (const Attr key : InfoOf(opcode).stated) op.attrs.Set(key, 3);
  if (opcode == Opcode::kConvert) op.shapes = {{kF64, arguments[0].shape().dims}};
  return builder.Finish(builder.Add(std::move(op)));
}

// The tests of each function's accuracy are elsewhere.
void ExpectClose(const Literal& actual_literal, const Literal& expected_literal) {
  const ElementType type = ComponentType(expected_literal.shape().type);
  const double tolerance = IsNarrowFloat(type) ? 0x1p-7 : 0x1p-16;
  const reference::Array actual = reference::ToArray(actual_literal);
  const reference::Array expected = reference::ToArray(expected_literal);
  for (size_t i = 0; i < expected.elements.size(); ++i) {
    const reference::Complex got = actual.elements[i].number;
    const reference::Complex wanted = expected.elements[i].number;
    EXPECT_EQ(actual.elements[i].integer, expected.elements[i].integer) << i;
    EXPECT_TRUE(got == wanted || (std::isnan(got.real()) && std::isnan(wanted.real())) ||
                std::abs(got - wanted) <= tolerance * std::abs(wanted))
        << "element " << i << " is " << got << ", not " << wanted;
  }
}

TEST(OpTableTest, EveryElementwiseOpAgreesWithTheReference) {
  for (const Opcode opcode : ElementwiseOps()) {
    int accepted = 0;
    for (const ElementType type : {kBool, kI32, kU8, kBF16, kF32, kC64}) {
      SCOPED_TRACE(absl::StrCat(InfoOf(opcode).name, " on ", TypeName(type)));
      Literals arguments;
      for (int i = 0; i < InfoOf(opcode).operand_count; ++i)
        arguments.push_back(Operand(opcode == Opcode::kSelect && i == 0 ? kBool : type, i));
      const absl::StatusOr<Region> graph = GraphOf(opcode, arguments);
      if (!graph.ok()) continue;
      ++accepted;
      const absl::StatusOr<Literals> actual = RunOnDevice({}, Print(**graph), arguments);
      // StableHLO leaves this one undefined.
      if (opcode == Opcode::kRemainder && IsComplex(type)) {
        EXPECT_FALSE(actual.ok());
        continue;
      }
      const absl::StatusOr<Literals> expected = reference::Evaluate(**graph, arguments);
      ASSERT_EQ(expected.status(), absl::OkStatus());
      ASSERT_EQ(actual.status(), absl::OkStatus());
      ExpectClose(actual->front(), expected->front());
    }
    EXPECT_GT(accepted, 0) << InfoOf(opcode).name;
  }
}

TEST(OpTableTest, AnOpWithoutInstructionsIsNotTakenForAnother) {
  for (const Opcode opcode : ElementwiseOps()) {
    if (!InfoOf(opcode).Is(kExpanded)) continue;
    for (const ElementType type : {kBool, kI32, kF32}) {
      Code code;
      const Regs operands(InfoOf(opcode).operand_count, code.Number(type, 1));
      EXPECT_FALSE(EmitOp(opcode, operands, type, type)) << InfoOf(opcode).name;
    }
  }
}

}  // namespace
}  // namespace tenon::test
