#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>

#include "absl/strings/match.h"
#include "core/ir/builder.h"
#include "core/ir/location.h"
#include "core/ir/ops/external_call.h"
#include "core/ir/ops/views.h"
#include "core/ir/shape_inference.h"
#include "core/ir/verifier.h"

namespace tenon {
namespace {

using enum ElementType;

Shape F32(Dims dims) { return {kF32, std::move(dims)}; }

TEST(ElementTypeTest, EveryNarrowFloatDecodesAndEncodesToItself) {
  for (int t = 0; t <= static_cast<int>(kLastElementType); ++t) {
    const auto type = static_cast<ElementType>(t);
    if (!IsFloat(type) || BitWidth(type) > 16) continue;
    for (uint64_t bits = 0; bits < uint64_t{1} << BitWidth(type); ++bits) {
      const double value = DecodeFloat(type, bits);
      const uint64_t encoded = EncodeFloat(type, value);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(DecodeFloat(type, encoded)) : encoded == bits)
          << TypeName(type) << " " << bits;
    }
  }
}

TEST(ElementTypeTest, RoundsToNearestEvenAndOverflowsAsEachFormatDoes) {
  const auto rounded = [](ElementType type, double value) {
    return DecodeFloat(type, EncodeFloat(type, value));
  };
  EXPECT_EQ(EncodeFloat(kF16, 1.0), 0x3C00);
  EXPECT_EQ(rounded(kF16, 2049), 2048);
  EXPECT_EQ(rounded(kF16, 2051), 2052);
  EXPECT_EQ(rounded(kF16, 65519), 65504);
  EXPECT_EQ(rounded(kF16, 65520), kInfinity);
  EXPECT_EQ(rounded(kF16, 0x1.1p-25), 0x1p-24);
  EXPECT_EQ(rounded(kTF32, 1 + 0x1.8p-10), 1 + 0x1p-9);
  EXPECT_EQ(rounded(kF8E4M3FN, 464), 448);
  EXPECT_TRUE(std::isnan(rounded(kF8E4M3FN, 465)));
  EXPECT_EQ(EncodeFloat(kF8E5M2FNUZ, -0.0), 0);
  EXPECT_EQ(rounded(kF4E2M1FN, -kInfinity), -6);
  EXPECT_EQ(DecodeFloat(kF8E8M0FNU, 0), 0x1p-127);
  EXPECT_EQ(EncodeFloat(kF8E5M3FNU, -0.0), 0);
  EXPECT_EQ(DecodeFloat(kF8E5M3FNU, 1), 0x1p-17);
  EXPECT_EQ(rounded(kF8E5M3FNU, 118784), 114688);
  EXPECT_TRUE(std::isnan(rounded(kF8E5M3FNU, 118785)));
  EXPECT_TRUE(std::isnan(rounded(kF8E5M3FNU, -1e-30)));
}

TEST(LiteralTest, WrapsAndExtendsNarrowIntegers) {
  const Literal nibbles = Literal::FromInts({kI4, {3}}, Dims{-1, 7, 8});
  EXPECT_EQ(nibbles.BitsAt(0), 0xF);
  EXPECT_EQ((Dims{nibbles.IntAt(0), nibbles.IntAt(1), nibbles.IntAt(2)}), (Dims{-1, 7, -8}));
  EXPECT_EQ(Literal::Splat({kU8, {}}, -1).IntAt(0), 255);
}

TEST(LiteralTest, ASplatStoresOneElementUntilMadeDense) {
  const Literal splat = Literal::Splat(F32({2, 3}), 1.5);
  EXPECT_TRUE(splat.is_splat());
  EXPECT_EQ(splat.DoubleAt(5), 1.5);
  EXPECT_EQ(splat.Dense().bytes().size(), 24);
  EXPECT_EQ(splat.Dense().DoubleAt(5), 1.5);
}

TEST(BuilderTest, FinishKeepsParametersEffectsAndWhatResultsNeed) {
  Builder builder;
  const Value x = builder.Parameter(F32({2}));
  builder.Parameter(F32({}));
  builder.Add({Opcode::kExp, {x}});
  builder.Add({Opcode::kCustomCall, {x}});
  builder.Add(
      {Opcode::kCustomCall, builder.Add({Opcode::kSin, {x}}), {}, {{Attr::kHasSideEffect, 1}}});
  const Region graph = builder.Finish(builder.Add({Opcode::kNegate, {x}})).value();
  std::vector<Opcode> opcodes;
  for (const auto& op : graph->ops) opcodes.push_back(op->opcode);
  EXPECT_EQ(opcodes, (std::vector{Opcode::kParameter, Opcode::kParameter, Opcode::kSin,
                                  Opcode::kCustomCall, Opcode::kNegate}));
  EXPECT_TRUE(graph->has_effects);
  EXPECT_EQ(Verify(*graph), absl::OkStatus());
}

TEST(BuilderTest, AFilterMayBuildOpsAndTheyInheritTheLocation) {
  Builder inner;
  inner.set_location(LocationAt("model.py:1:2"));
  const Value p = inner.Parameter(F32({}));
  const Region subtract = inner.Finish(inner.Add({Opcode::kSubtract, {p, p}})).value();

  Builder builder;
  builder.set_filter([&](Op op) {
    if (op.opcode != Opcode::kSubtract) return builder.Append(std::move(op));
    const Value negated = builder.Add({Opcode::kNegate, {op.operands[1]}})[0];
    return builder.Add({Opcode::kAdd, {op.operands[0], negated}});
  });
  const Region graph =
      builder.Finish(builder.Inline(*subtract, {builder.Parameter(F32({}))})).value();
  EXPECT_EQ(Describe(*graph->results[0].op), "stablehlo.add at model.py:1:2");
}

TEST(BuilderTest, KeepsTheFirstErrorAndCarriesOn) {
  Builder builder;
  const Values sum =
      builder.Add({Opcode::kAdd, {builder.Parameter(F32({2})), builder.Parameter(F32({3}))}});
  EXPECT_EQ(builder.Finish(builder.Add({Opcode::kNot, sum})).status().message(),
            "stablehlo.add: expected operands of equal dimensions, got tensor<2xf32> and "
            "tensor<3xf32>");
}

TEST(BuilderTest, RefusesAValueOfAnotherGraph) {
  Builder outer;
  Builder inner;
  inner.Add({Opcode::kNegate, {outer.Parameter(F32({}))}});
  EXPECT_EQ(inner.status().code(), absl::StatusCode::kInternal);
}

TEST(VerifierTest, FindsAWrongShapeThatWasAppendedUnchecked) {
  Builder builder;
  const Values wrong = builder.Append({Opcode::kNegate, {builder.Parameter(F32({2}))}, {F32({3})}});
  EXPECT_EQ(Verify(*builder.Finish(wrong).value()).code(), absl::StatusCode::kInternal);
}

// The op's first result shape, or its error.
std::string Infer(Opcode opcode, const Shapes& operands, Attributes attrs = {},
                  Shapes declared = {}) {
  Builder builder;
  Op op{opcode, {}, std::move(declared), std::move(attrs)};
  for (const Shape& shape : operands) op.operands.push_back(builder.Parameter(shape));
  const auto shapes = InferShapes(op);
  return shapes.ok() ? ToString(shapes->front()) : std::string(shapes.status().message());
}

TEST(ShapeInferenceTest, DotOrdersBatchRowsAndColumns) {
  const Attributes attrs = {{Attr::kLhsBatchingDimensions, Dims{1}},
                            {Attr::kRhsBatchingDimensions, Dims{2}},
                            {Attr::kLhsContractingDimensions, Dims{0}},
                            {Attr::kRhsContractingDimensions, Dims{1}}};
  EXPECT_EQ(Infer(Opcode::kDot, {F32({5, 2, 3}), F32({7, 5, 2})}, attrs), "tensor<2x3x7xf32>");
  EXPECT_EQ(Infer(Opcode::kDot, {F32({5, 2, 3}), F32({7, 6, 2})}, attrs),
            "expected the right operand's contracting sizes to be [5], got [6]");
}

TEST(ShapeInferenceTest, GatherPutsWindowsAtTheOffsetDims) {
  Attributes attrs = {{Attr::kOffsetDims, Dims{1}},
                      {Attr::kCollapsedSliceDims, Dims{0}},
                      {Attr::kStartIndexMap, Dims{0}},
                      {Attr::kIndexVectorDim, 2},
                      {Attr::kSliceSizes, Dims{1, 3}}};
  const Shapes operands = {F32({9, 4}), {kI32, {5, 6}}};
  EXPECT_EQ(Infer(Opcode::kGather, operands, attrs), "tensor<5x3x6xf32>");
  attrs.Set(Attr::kSliceSizes, Dims{1, 5});
  EXPECT_EQ(Infer(Opcode::kGather, operands, attrs),
            "expected slice_sizes to fit in [9, 4], got [1, 5]");
}

TEST(ShapeInferenceTest, ErrorsSayWhatWasExpected) {
  EXPECT_EQ(Infer(Opcode::kExp, {{kI32, {}}}),
            "expected float or complex operands, got tensor<i32>");
  EXPECT_EQ(Infer(Opcode::kAdd, {F32({})}), "expected the operand count to be 2, got 1");
  EXPECT_EQ(Infer(Opcode::kSort, {F32({2})}), "expected the region count to be 1, got 0");
  EXPECT_EQ(Infer(Opcode::kTranspose, {F32({2, 3})}, {{Attr::kPermutation, Dims{1, 1}}}),
            "expected permutation to be distinct axes below 2, got [1, 1]");
  EXPECT_EQ(Infer(Opcode::kNegate, {F32({2})}, {}, {F32({3})}),
            "expected result 0 to be tensor<2xf32>, got tensor<3xf32>");
}

TEST(ShapeInferenceTest, RefusesAttributesThatTheTablesDoNotAllow) {
  EXPECT_EQ(Infer(Opcode::kNegate, {F32({2})}, {{Attr::kDimension, 0}}),
            "this op has no attribute dimension");
  EXPECT_EQ(Infer(Opcode::kReverse, {F32({2})}, {{Attr::kDimensions, 0}}),
            "the attribute dimensions is of the wrong kind");
  EXPECT_EQ(Infer(Opcode::kCompare, {F32({}), F32({})}, {{Attr::kComparisonDirection, 6}}),
            "expected comparison_direction from 0 to 5, got 6");
}

TEST(AttributesTest, AReadOfTheWrongKindIsNotSilent) {
  const Attributes attrs = {{Attr::kDimensions, Dims{1}}};
  EXPECT_EQ(attrs.Int(Attr::kDimension), 0);
  EXPECT_THROW(attrs.Int(Attr::kDimensions), std::logic_error);
  EXPECT_THROW(attrs.Ints(Attr::kDimension), std::logic_error);
}

TEST(ViewsTest, ReadWhatTheyWrite) {
  const auto expect = []<typename View>(Opcode opcode, const View& view) {
    Op op = {opcode};
    view.WriteTo(op.attrs);
    for (const auto& [key, value] : op.attrs.entries())
      EXPECT_TRUE(InfoOf(opcode).AllAttrs().Has(key)) << AttrName(key);
    Attributes again;
    View::Of(op).WriteTo(again);
    EXPECT_EQ(again, op.attrs);
  };
  expect(Opcode::kDot, DotAxes{{1}, {2}, {3}, {4}});
  expect(Opcode::kReduceWindow, Window{{1}, {2}, {3}, {4}, {5}, {6}});
  expect(Opcode::kConvolution, Window{{}, {2}, {3}, {4}, {5}, {6}});
  expect(Opcode::kConvolution, ConvAxes{{1}, {2}, {3}, {4}, 5, 6});
  expect(Opcode::kScatter, GatherAxes{{1}, {2}, {3}, 4, {5}, {6}});
}

TEST(ViewsTest, AClaimKeepsEveryField) {
  const TenonClaim claim = {sizeof claim, TENON_CLAIM_DOT, 2, 3, 4, 5, 6, 7, 8, 9,
                            {10, 11, 12}, {13, 14, 15}};
  const Op op = {.opcode = Opcode::kClaim,
                 .attrs = AttributesOf(claim),
                 .location = LocationAt("model.py:1:2")};
  EXPECT_EQ(InferShapes(op).status(), absl::OkStatus());
  const ExternalCall call = ExternalCallOf(op);
  EXPECT_EQ(AttributesOf(call.claim.value()), op.attrs);
  EXPECT_EQ(call.description, "stablehlo.dot_general at model.py:1:2");
}

TEST(ShapeInferenceTest, RefusesSizesThatWouldOverflow) {
  const int64_t huge = int64_t{1} << 40;
  for (const std::string& error : {Infer(Opcode::kDot, {F32({huge}), F32({huge})}),
                                   Infer(Opcode::kReshape, {F32({0})}, {}, {F32({0, huge, huge})}),
                                   Infer(Opcode::kConcatenate, {F32({kMaxElements}), F32({1})}),
                                   Infer(Opcode::kIota, {}, {}, {F32(Dims(kMaxRank + 1, 1))}),
                                   Infer(Opcode::kPad, {F32({huge}), F32({})},
                                         {{Attr::kEdgePaddingLow, Dims{0}},
                                          {Attr::kEdgePaddingHigh, Dims{0}},
                                          {Attr::kInteriorPadding, Dims{huge}}})}) {
    EXPECT_TRUE(absl::StrContains(error, "exceeds the limit")) << error;
  }
}

}  // namespace
}  // namespace tenon
