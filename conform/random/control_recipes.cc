#include <algorithm>

#include "conform/random/scope.h"

namespace tenon::test {
namespace {

// Some may be the same value, and some share a shape so that they can trade places.
Tensors AnyOperands(Scope& s) {
  Tensors operands = {s.Any()};
  for (int64_t count = s.random.Below(4); count > 0; --count) {
    operands.push_back(s.random.OneIn(2) ? s.Any() : s.Like(s.random.From(operands).shape()));
  }
  return operands;
}

// A region of random ops, whose results `finish` chooses.
Region AnyRegion(Scope& outer, const Tensors& operands,
                 const std::function<Tensors(Scope&, const Tensors& parameters)>& finish) {
  return MakeRegion(outer.builder, ShapesOf(ToValues(operands)), [&](const Tensors& parameters) {
    Scope inner(outer.random, outer.profile, *parameters[0].builder, nullptr, outer.depth + 1);
    for (const Tensor parameter : parameters) inner.Add(parameter);
    inner.Grow(outer.random.Below(5));
    return finish(inner, parameters);
  });
}

// A parameter as it is, or a value that depends on the region's work.
Tensor AnyOutcome(Scope& s, const Tensors& parameters, const Shape& shape) {
  Tensors alike;
  for (const Tensor value : s.random.OneIn(3) ? parameters : s.values()) {
    if (value.shape() == shape) alike.push_back(value);
  }
  if (alike.empty()) return s.Like(shape);
  if (s.random.OneIn(2)) return s.random.OneIn(2) ? alike.back() : s.random.From(alike);
  const Tensor base = s.random.From(alike);
  return Mix(s, base, s.Like(shape));
}

// Stores a row at the counter, as a scan does.
Tensor StoreRow(Scope& s, Tensor stack, Tensor counter) {
  Shape row = stack.shape();
  row.dims[0] = 1;
  Tensors starts(stack.rank(), SplatLike(counter, 0));
  starts[0] = counter;
  const Tensor source = s.Like(stack.shape());
  return DynamicUpdateSlice(stack, Mix(s, DynamicSlice(source, starts, row.dims), s.Like(row)),
                            starts);
}

void AddWhile(Scope& s) {
  const Shape scalar{ElementType::kI32, {}};
  const auto number = [&](int64_t value) {
    const Literal literal = Literal::Splat(scalar, static_cast<double>(value));
    return s.random.OneIn(3) ? s.Input(literal) : Constant(s.builder, literal);
  };
  const int64_t first = s.random.From({0, 0, 0, 1, -2});
  const int64_t step = s.random.From({1, 1, 1, 2});
  const int64_t most = s.profile.elements > 1000 || s.depth > 0 ? 3 : 12;
  const int64_t limit = first + s.random.Between(0, most);
  const Comparison direction = s.random.From({Comparison::kLt, Comparison::kLt, Comparison::kLe});
  const bool carries_limit = s.random.OneIn(2);
  Tensors carries = AnyOperands(s);
  carries.insert(carries.begin(), {number(first), number(limit)});
  const Region condition =
      MakeRegion(s.builder, ShapesOf(ToValues(carries)), [&](const Tensors& p) {
        const Tensor in_range =
            Compare(direction, p[0], carries_limit ? p[1] : SplatLike(p[0], limit));
        if (!s.random.OneIn(4)) return Tensors{in_range};
        const Tensor sum =
            Reduce(Convert(p.back(), scalar.type), Opcode::kAdd, Sequence(p.back().rank()));
        return Tensors{in_range & Ne(sum & 7, 5)};
      });
  const Region body = AnyRegion(s, carries, [&](Scope& inner, const Tensors& p) {
    Tensors next = {p[0] + step, p[1]};
    for (const Tensor carry : std::span(p).subspan(2)) {
      const bool has_rows = carry.rank() > 0 && carry.dims()[0] > 0;
      next.push_back(s.random.OneIn(6)               ? carry
                     : has_rows && s.random.OneIn(4) ? StoreRow(inner, carry, p[0])
                                                     : AnyOutcome(inner, p, carry.shape()));
    }
    return next;
  });
  const Tensors results = Emit(Opcode::kWhile, carries, {}, {condition, body});
  for (size_t i = s.random.OneIn(4) ? 0 : 2; i < results.size(); ++i) s.Add(results[i]);
}

void AddCase(Scope& s) {
  Tensors operands = AnyOperands(s);
  Shapes shapes;
  for (int64_t count = s.random.Between(1, 3); count > 0; --count) {
    shapes.push_back(s.random.From(operands).shape());
  }
  std::vector<Region> branches(s.random.Between(1, 3));
  for (Region& branch : branches) {
    branch = AnyRegion(s, operands, [&](Scope& inner, const Tensors& parameters) {
      Tensors results;
      for (const Shape& shape : shapes) results.push_back(AnyOutcome(inner, parameters, shape));
      return results;
    });
  }
  operands.insert(operands.begin(), s.Positions({ElementType::kI32, {}}, std::ssize(branches) - 1));
  for (const Tensor result : Emit(Opcode::kCase, operands, {}, branches)) s.Add(result);
}

void AddCall(Scope& s) {
  const Tensors operands = AnyOperands(s);
  const Region callee = AnyRegion(
      s, operands, [](Scope& inner, const Tensors&) { return Tensors{inner.Any(), inner.Any()}; });
  for (const Tensor result : Emit(Opcode::kCall, operands, {}, {callee})) s.Add(result);
}

void AddBarrier(Scope& s) {
  for (const Tensor result : Emit(Opcode::kOptimizationBarrier, AnyOperands(s))) s.Add(result);
}

}  // namespace

const Recipes& ControlRecipes() {
  static const Recipes recipes = {AddWhile, AddWhile, AddWhile, AddWhile,  AddWhile,
                                  AddCase,  AddCase,  AddCall,  AddBarrier};
  return recipes;
}

}  // namespace tenon::test
