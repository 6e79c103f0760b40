// The builder for C++20. Header only. A mistake is thrown by Builder::Build, and not before.
#pragma once

#include <concepts>
#include <initializer_list>
#include <utility>

#include "c_api/tenon_builder.h"
#include "cpp_api/tenon.h"

namespace tenon {
inline namespace cpp_api {

class Attribute {
 public:
  template <std::integral T>
  Attribute(const char* name, T integer)
      : view_{name, TENON_ATTRIBUTE_INTEGER, static_cast<int64_t>(integer)} {}
  Attribute(const char* name, double number) : view_{name, TENON_ATTRIBUTE_FLOAT, 0, number} {}
  Attribute(const char* name, std::string text)
      : view_{name, TENON_ATTRIBUTE_STRING}, text_(std::move(text)) {}
  Attribute(const char* name, Dims integers)
      : view_{name, TENON_ATTRIBUTE_INTEGERS}, integers_(std::move(integers)) {}
  Attribute(const char* name, std::initializer_list<int64_t> integers)
      : Attribute(name, Dims(integers)) {}
  // A table, such as replica_groups.
  Attribute(const char* name, Dims integers, int64_t row_length)
      : view_{name, TENON_ATTRIBUTE_TABLE, row_length}, integers_(std::move(integers)) {}

  // Points into this attribute.
  TenonAttribute get() const {
    TenonAttribute view = view_;
    const bool is_text = view.kind == TENON_ATTRIBUTE_STRING;
    view.data = is_text ? static_cast<const void*>(text_.data()) : integers_.data();
    view.count = is_text ? text_.size() : integers_.size();
    return view;
  }

 private:
  TenonAttribute view_;
  std::string text_;
  Dims integers_;
};

class Value;
using Values = std::vector<Value>;

// What an op has besides its name and operands; see TenonOp.
struct OpDetails {
  std::vector<Attribute> attributes = {};
  std::vector<Computation> computations = {};
  std::vector<Shape> results = {};
};

class Builder : public Handle<TenonBuilder, tenon_builder_destroy> {
 public:
  explicit Builder(const std::string& name) : Handle(Create(tenon_builder_create, name.c_str())) {}

  static Computation Reducer(TenonReducer reducer, TenonType type) {
    TenonComputation* computation = nullptr;
    Check(tenon_computation_reducer(reducer, type, &computation));
    return Computation(computation);
  }

  void SetLocation(const std::string& location) const {
    tenon_builder_set_location(get(), location.c_str());
  }

  Value Parameter(const Shape& shape, const std::string& name = {}, bool donated = false) const;
  // `elements` are in the order of the shape's layout.
  template <typename T>
  Value Constant(const Shape& shape, const std::vector<T>& elements) const;
  template <typename T>
  Value Scalar(T number) const;
  // Any op. Gives its first result, from which operator[] reaches the others.
  Value Op(const char* name, const Values& operands, const OpDetails& details = {}) const;

  Computation Build(const Values& results) const;
};

// Keeps its builder alive.
class Value {
 public:
  Value(Builder builder, const TenonValue* value) : builder_(std::move(builder)), value_(value) {}

  const TenonValue* get() const { return value_; }
  const Builder& builder() const { return builder_; }
  // Has no valid type once the builder has an error.
  Shape shape() const {
    return value_ != nullptr ? Shape::Of(*tenon_value_shape(value_)) : Shape{};
  }

  // The result of the same op that is `later` after this one.
  Value operator[](int later) const {
    const TenonValue* value = value_;
    for (; later > 0; --later) value = tenon_value_next(value);
    return {builder_, value};
  }

 private:
  Builder builder_;
  const TenonValue* value_;
};

inline Value Builder::Parameter(const Shape& shape, const std::string& name, bool donated) const {
  const TenonShape view = shape.view();
  return {*this, tenon_builder_parameter(get(), &view, name.c_str(), donated)};
}

template <typename T>
Value Builder::Constant(const Shape& shape, const std::vector<T>& elements) const {
  shape.Expect<T>(elements);
  const TenonShape view = shape.view();
  return {*this, tenon_builder_constant(get(), &view, elements.data())};
}

template <typename T>
Value Builder::Scalar(T number) const {
  const TenonShape view = {kTypeOf<T>, 0, nullptr, nullptr};
  return {*this, tenon_builder_constant(get(), &view, &number)};
}

inline Value Builder::Op(const char* name, const Values& operands, const OpDetails& details) const {
  const auto values = HandlesOf(operands);
  const auto attributes = HandlesOf(details.attributes);
  const auto computations = HandlesOf(details.computations);
  std::vector<TenonShape> shapes(details.results.size());
  std::ranges::transform(details.results, shapes.begin(), &Shape::view);
  const TenonOp op = {sizeof op,           name,
                      values.data(),       values.size(),
                      attributes.data(),   attributes.size(),
                      computations.data(), computations.size(),
                      shapes.data(),       shapes.size()};
  return {*this, tenon_builder_op(get(), &op)};
}

inline Computation Builder::Build(const Values& results) const {
  TenonComputation* computation = nullptr;
  Check(tenon_builder_build(get(), HandlesOf(results).data(), results.size(), &computation));
  return Computation(computation);
}

// Operands must have one shape: nothing broadcasts by itself.
inline Value operator+(const Value& a, const Value& b) { return a.builder().Op("add", {a, b}); }
inline Value operator-(const Value& a, const Value& b) {
  return a.builder().Op("subtract", {a, b});
}
inline Value operator*(const Value& a, const Value& b) {
  return a.builder().Op("multiply", {a, b});
}
inline Value operator/(const Value& a, const Value& b) { return a.builder().Op("divide", {a, b}); }
inline Value operator-(const Value& a) { return a.builder().Op("negate", {a}); }

// `direction` is "EQ", "NE", "LT", "LE", "GT" or "GE".
inline Value Compare(const Value& a, const std::string& direction, const Value& b) {
  return a.builder().Op("compare", {a, b}, {.attributes = {{"comparison_direction", direction}}});
}

inline Value Convert(const Value& x, TenonType type) {
  return x.builder().Op("convert", {x}, {.results = {{type, x.shape().dims}}});
}

inline Value Reshape(const Value& x, const Dims& dims) {
  return x.builder().Op("reshape", {x}, {.results = {{x.shape().type, dims}}});
}

// Axis i of `x` becomes axes[i].
inline Value Broadcast(const Value& x, const Dims& dims, const Dims& axes = {}) {
  return x.builder().Op(
      "broadcast_in_dim", {x},
      {.attributes = {{"broadcast_dimensions", axes}}, .results = {{x.shape().type, dims}}});
}

// Contracts the last axis of `a` with the first of `b`.
inline Value Dot(const Value& a, const Value& b) {
  const Dims last = {std::ssize(a.shape().dims) - 1};
  return a.builder().Op("dot_general", {a, b},
                        {.attributes = {{"lhs_contracting_dimensions", last},
                                        {"rhs_contracting_dimensions", Dims{0}}}});
}

inline Value Reduce(const Value& x, const Value& initial, const Computation& reducer,
                    const Dims& axes) {
  return x.builder().Op("reduce", {x, initial},
                        {.attributes = {{"dimensions", axes}}, .computations = {reducer}});
}

}  // namespace cpp_api
}  // namespace tenon
