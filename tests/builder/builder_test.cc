// The builder, through the C++ wrapper.
#include <gmock/gmock.h>

#include "cpp_api/tenon_builder.h"

namespace tenon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr TenonType kF32 = TENON_TYPE_F32;
constexpr TenonType kI32 = TENON_TYPE_I32;

template <typename T = float>
std::vector<T> Evaluate(const Value& value) {
  return Executable(Client(), value.builder().Build({value})).Run({})[0].ToHost<T>();
}

Value Floats(const Builder& builder, const Dims& dims, const std::vector<float>& elements) {
  return builder.Constant({kF32, dims}, elements);
}

// x -> x * factor
Computation Scaler(float factor) {
  const Builder builder("scale");
  return builder.Build({builder.Parameter({kF32}) * builder.Scalar(factor)});
}

void ExpectFailure(const Value& value, const std::string& text) {
  EXPECT_THAT([&] { value.builder().Build({value}); }, ThrowsMessage<Error>(HasSubstr(text)));
}

TEST(Builder, InfersShapesAndRuns) {
  const Builder builder("affine");
  const Value x = builder.Parameter({kF32, {2, 2}}, "x");
  const Value y = Dot(x, Floats(builder, {2, 3}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(y.shape(), (Shape{kF32, {2, 3}}));
  const Computation computation = builder.Build({Convert(-y, kI32), x});
  EXPECT_THAT(computation.text(), HasSubstr("dot_general"));

  const Client client;
  const Executable executable(client, Computation::Read(computation.text()));
  const auto results = executable.Run({Buffer::FromHost<float>(client, x.shape(), {1, 0, 1, 1})});
  EXPECT_THAT(results[0].ToHost<int32_t>(), ElementsAre(-1, -2, -3, -5, -7, -9));
  EXPECT_THROW(results[0].ToHost<float>(), Error);
}

TEST(Builder, HonoursLayoutsAndDonation) {
  const Builder builder("layouts");
  const Shape column_major = {kF32, {2, 3}, {0, 1}};
  const Value sum = builder.Parameter(column_major, "x", /*donated=*/true) +
                    builder.Constant<float>(column_major, {10, 40, 20, 50, 30, 60});
  const Client client;
  const Executable executable(client, builder.Build({sum}));
  EXPECT_EQ(Shape::Of(executable.signature().parameters[0]->shape), column_major);
  const Buffer x = Buffer::FromHost<float>(client, column_major, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(executable.Run({x})[0].ToHost<float>(), ElementsAre(11, 22, 33, 44, 55, 66));
  EXPECT_TRUE(tenon_buffer_is_deleted(x.get()));
}

TEST(Builder, ReadyReducers) {
  const auto reduce = [](TenonReducer reducer, int32_t initial) {
    const Builder builder("reduce");
    const Value x = builder.Constant<int32_t>({kI32, {3}}, {6, 7, 14});
    return Evaluate<int32_t>(
        Reduce(x, builder.Scalar(initial), Builder::Reducer(reducer, kI32), {0}))[0];
  };
  EXPECT_EQ(reduce(TENON_REDUCER_ADD, 0), 27);
  EXPECT_EQ(reduce(TENON_REDUCER_MULTIPLY, 1), 588);
  EXPECT_EQ(reduce(TENON_REDUCER_MAX, 0), 14);
  EXPECT_EQ(reduce(TENON_REDUCER_MIN, 99), 6);
  EXPECT_EQ(reduce(TENON_REDUCER_AND, -1), 6);
  EXPECT_EQ(reduce(TENON_REDUCER_OR, 0), 15);
  EXPECT_THAT([] { Builder::Reducer(TENON_REDUCER_AND, kF32); },
              ThrowsMessage<Error>(HasSubstr("stablehlo.and")));
}

TEST(Builder, SelectsAndScatters) {
  const Builder builder("pool");
  const Value gradient = builder.Op(
      "select_and_scatter",
      {Floats(builder, {4}, {1, 5, 3, 3}), Floats(builder, {2}, {7, 9}), builder.Scalar(0.0F)},
      {.attributes = {{"window_dimensions", {2}}, {"window_strides", {2}}},
       .computations = {Builder::Reducer(TENON_REDUCER_GREATER_OR_EQUAL, kF32),
                        Builder::Reducer(TENON_REDUCER_ADD, kF32)}});
  EXPECT_THAT(Evaluate(gradient), ElementsAre(0, 7, 9, 0));
}

TEST(Builder, CallsMapsAndBranches) {
  const Builder builder("control");
  const Value called = builder.Op("call", {builder.Scalar(2.0F)}, {.computations = {Scaler(3)}});
  const Value chosen =
      builder.Op("if", {builder.Scalar(true), called}, {.computations = {Scaler(5), Scaler(7)}});
  const Value cased = builder.Op("case", {builder.Scalar(1), chosen},
                                 {.computations = {Scaler(0), Scaler(2), Scaler(0)}});
  const Value mapped =
      builder.Op("map", {Broadcast(cased, {2})},
                 {.attributes = {{"dimensions", Dims{0}}}, .computations = {Scaler(-1)}});
  EXPECT_THAT(Evaluate(mapped), ElementsAre(-60, -60));
}

TEST(Builder, Loops) {
  const Builder condition("condition");
  const Value below = Compare(condition.Parameter({kI32}), "LT", condition.Scalar(5));
  condition.Parameter({kF32});
  const Builder body("body");
  const Value count = body.Parameter({kI32});
  const Value product = body.Parameter({kF32});
  const Builder builder("power");
  const Value state =
      builder.Op("while", {builder.Scalar(0), builder.Scalar(1.0F)},
                 {.computations = {condition.Build({below}),
                                   body.Build({count + body.Scalar(1), product + product})}});
  EXPECT_EQ(state[2].get(), nullptr);
  EXPECT_THAT(Evaluate(state[1]), ElementsAre(32));
}

TEST(Builder, TakesTheAttributesOfTheSpecification) {
  const Builder builder("convolution");
  const Value y =
      builder.Op("stablehlo.convolution",
                 {Floats(builder, {1, 1, 3}, {1, 2, 3}), Floats(builder, {1, 1, 2}, {1, 10})},
                 {.attributes = {{"padding", Dims{1, 0}, 2},
                                 {"input_feature_dimension", 1},
                                 {"input_spatial_dimensions", Dims{2}},
                                 {"kernel_input_feature_dimension", 1},
                                 {"kernel_spatial_dimensions", Dims{2}},
                                 {"output_feature_dimension", 1},
                                 {"output_spatial_dimensions", Dims{2}},
                                 {"feature_group_count", 1},
                                 {"batch_group_count", 1}}});
  EXPECT_THAT(Evaluate(builder.Op("top_k", {y}, {.attributes = {{"k", 2}}})), ElementsAre(32, 21));
}

TEST(Builder, KeepsTheFirstError) {
  const Builder builder("model");
  const Value a = builder.Parameter({kF32, {2}});
  const Value b = builder.Parameter({kF32, {3}});
  const Value product = a * b;
  EXPECT_EQ(product.get(), nullptr);
  ExpectFailure(builder.Op("unheard_of", {Reshape(product, {7})}), "stablehlo.multiply at model:3");
}

TEST(Builder, NamesWhatIsWrong) {
  const auto fresh = [] {
    const Builder builder("b");
    builder.SetLocation("model.R:12");
    return builder.Scalar(1.0F);
  };
  const auto op = [&](const char* name, const OpDetails& details = {}) {
    const Value x = fresh();
    return x.builder().Op(name, {x}, details);
  };
  ExpectFailure(op("exp"), "exp at model.R:12: there is no such op");
  ExpectFailure(op("tenon.fusion"), "there is no such op");
  ExpectFailure(op(nullptr), "there is no such op");
  ExpectFailure(op("create_token"), "create_token: stablehlo.after_all at model.R:12");
  ExpectFailure(op("reshape"), "expected 1 result type");
  ExpectFailure(op("reverse", {.attributes = {{"dims", Dims{0}}}}), "no attribute \"dims\"");
  ExpectFailure(op("reverse", {.attributes = {{"dimensions", 0.5}}}), "dimensions");
  ExpectFailure(fresh() + fresh(), "operand 1 belongs to another builder");

  const Value once = fresh();
  once.builder().Build({once});
  ExpectFailure(once + once, "has built its computation");
}

// No op may trust its operands, results or regions to be there.
TEST(Builder, RefusesOpsWithPartsMissing) {
  for (const char* name :
       {"broadcast", "dot", "einsum", "if", "case", "while", "scan", "ragged_dot", "constant",
        "dynamic_reshape", "dynamic_conv", "cross-replica-sum", "constant_like", "broadcast_add"}) {
    for (const int count : {0, 1}) {
      const Builder builder("b");
      ExpectFailure(builder.Op(name, Values(count, builder.Scalar(1.0F))), " at b:2: ");
    }
  }
}

}  // namespace
}  // namespace tenon
