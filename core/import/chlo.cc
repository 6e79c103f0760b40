// The chlo ops that are only shorthand for others.
#include <algorithm>

#include "absl/strings/strip.h"
#include "core/import/import_attributes.h"
#include "core/import/translations.h"
#include "core/ir/tensor.h"

namespace tenon::source {
namespace {

template <Tensor (*kFunction)(Tensor)>
Results Unary(Draft& draft) {
  TENON_ASSIGN_OR_RETURN(const Tensors x, ArraysOf(draft, 1));
  return Values{kFunction(x[0])};
}

Tensor Square(Tensor x) {
  if (!IsComplex(x.type())) return x * x;
  const Tensor re = Apply(Opcode::kReal, {x});
  const Tensor im = Apply(Opcode::kImag, {x});
  const Tensor difference = Select(Eq(Abs(re), Abs(im)), SplatLike(re, 0), (re - im) * (re + im));
  return Apply(Opcode::kComplex, {difference, 2 * (re * im)});
}
Tensor IsInfinite(Tensor x) { return Eq(Abs(Widened(x)), kInfinity); }
Tensor IsPositiveInfinity(Tensor x) { return Eq(Widened(x), kInfinity); }
Tensor IsNegativeInfinity(Tensor x) { return Eq(Widened(x), -kInfinity); }

Results ConstantLike(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 1));
  const Attribute* value = Find(draft.source.attributes, "value");
  const Shape shape = draft.op.operands[0].shape().WithType(draft.op.shape().type);
  if (value != nullptr && value->kind == Attribute::Kind::kFloat && !IsInteger(shape.type)) {
    return Values{Splat(draft.builder, shape, value->number)};
  }
  if (value == nullptr || value->kind != Attribute::Kind::kInt) {
    return InvalidArgument("expected its value to be a real number of its result's type");
  }
  const Tensor number =
      Constant(draft.builder, Literal::SplatBits({ElementType::kI64, shape.dims}, value->integer));
  return Values{Convert(number, shape.type)};
}

// Where an operand's axes lie among the result's.
Dims AxesInResult(const Op& op, Value operand) {
  const Dims& stated = op.attrs.Ints(Attr::kBroadcastDimensions);
  const int missing = op.shape().rank() - operand.rank();
  return missing > 0 && !stated.empty() ? stated : Sequence(operand.rank(), missing);
}

absl::StatusOr<Dims> InferBroadcast(const Op& op) {
  std::vector<Dims> shapes;
  for (const Value operand : op.operands) {
    const Dims axes = AxesInResult(op, operand);
    if (std::ssize(axes) != operand.rank() || !AreDistinctAxes(axes, op.shape().rank()))
      return InvalidArgument(ToString(operand.shape()), " does not fit among its result's axes");
    Dims& aligned = shapes.emplace_back(op.shape().rank(), 1);
    for (int i = 0; i < operand.rank(); ++i) aligned[axes[i]] = operand.dims()[i];
  }
  return BroadcastTogether(shapes);
}

// chlo.broadcast_add and its kin broadcast as NumPy does, or by broadcast_dimensions.
Results Broadcasting(Draft& draft) {
  absl::string_view name = absl::StripPrefix(draft.source.name, "chlo.broadcast_");
  std::optional<Opcode> opcode = OpcodeNamed(absl::StrCat("stablehlo.", name));
  if (!opcode) opcode = OpcodeNamed(absl::StrCat("chlo.", name));
  if (!opcode || InfoOf(*opcode).kind != OpKind::kElementwise) {
    return Unimplemented("this op is not supported");
  }
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, InfoOf(*opcode).operand_count));
  Dims& dims = draft.op.shapes[0].dims;
  if (Contains(dims, kDynamicSize)) {
    TENON_ASSIGN_OR_RETURN(dims, InferBroadcast(draft.op));
  }
  for (Value& operand : draft.op.operands)
    operand = Broadcast({operand, &draft.builder}, dims, AxesInResult(draft.op, operand));
  return AddInNormalForm(draft, *opcode);
}

// `x` with a last axis of groups, and zero wherever its ragged axis is outside the group. `leading`
// are the axes of x that the sizes' leading axes stand for.
Tensor SplitIntoGroups(Tensor x, int64_t ragged, Tensor sizes, Dims leading) {
  Builder& builder = *x.builder;
  const int64_t last = sizes.rank() - 1;
  const Shape square{ElementType::kI64, Dims(2, sizes.dims()[last])};
  sizes = Convert(sizes, square.type);
  const Tensor is_earlier = Le(Iota(builder, square, 0), Iota(builder, square, 1));
  const Tensor ends = Dot(sizes, Convert(is_earlier, square.type), {{}, {}, {last}, {0}});
  const Dims dims = Join(x.dims(), {square.dims[0]});
  leading.resize(last, -1);
  leading.push_back(x.rank());
  const Tensor position = Iota(builder, {square.type, dims}, ragged);
  const Tensor inside = Ge(position, Broadcast(ends - sizes, dims, leading)) &
                        Lt(position, Broadcast(ends, dims, leading));
  const Tensor spread = Broadcast(x, dims, Sequence(x.rank()));
  return Select(inside, spread, SplatLike(spread, 0));
}

Results RaggedDot(Draft& draft) {
  TENON_RETURN_IF_ERROR(ExpectCounts(draft, 3));
  const auto axes_named = [&](absl::string_view name) -> absl::StatusOr<Dims> {
    const Attribute* attribute = Find(draft.source.attributes, name);
    return attribute != nullptr ? IntsOf(*attribute, name) : Dims();
  };
  TENON_ASSIGN_OR_RETURN(const Dims ragged, axes_named("lhs_ragged_dimensions"));
  TENON_ASSIGN_OR_RETURN(const Dims group, axes_named("rhs_group_dimensions"));
  Tensors x = ToTensors(draft.builder, draft.op.operands);
  const int rank = x[0].rank();
  DotAxes axes = DotAxes::Of(draft.op);
  if (ragged.size() != 1 || !AreDistinctAxes(ragged, rank) || x[2].rank() == 0 ||
      !AreDistinctAxes(Join(axes.lhs_batch, axes.lhs_contracting), rank)) {
    return InvalidArgument("expected one ragged dimension, and dimensions that its operands have");
  }
  const ElementType type = draft.op.shape().type;
  for (int i = 0; i < 2; ++i) x[i] = Convert(x[i], type);
  if (Contains(axes.lhs_batch, ragged[0])) return Values{Dot(x[0], x[1], axes)};

  const bool is_contracted = Contains(axes.lhs_contracting, ragged[0]);
  const Dims kin = is_contracted ? axes.lhs_contracting : axes.LhsFree(rank);
  const Tensor split = SplitIntoGroups(x[0], ragged[0], x[2], Join(axes.lhs_batch, kin));
  const int64_t group_position = rank - std::ssize(axes.lhs_contracting);
  if (!is_contracted) {
    axes.lhs_contracting.push_back(rank);
    axes.rhs_contracting = Join(axes.rhs_contracting, group);
  }
  const Tensor product = Dot(split, x[1], axes);
  TENON_RETURN_IF_ERROR(draft.builder.status());
  return Values{is_contracted ? MoveAxis(product, group_position, 0) : product};
}

// A loop over the slices of the inputs. Its body takes those and the carries, and returns slices
// of the outputs and the next carries.
class Scan {
 public:
  explicit Scan(Draft& draft)
      : op_(draft.op),
        builder_(draft.builder),
        axis_(op_.attrs.Int(Attr::kDimension)),
        length_(FindInt(draft.source.attributes, "scan_dim_size", 0)),
        is_reverse_(FindInt(draft.source.attributes, "is_reverse", 0) != 0),
        is_associative_(FindInt(draft.source.attributes, "is_associative", 0) != 0) {}

  Results Build() {
    TENON_RETURN_IF_ERROR(CountOperands());
    Tensors state = ToTensors(builder_, op_.operands);
    if (IsRunningTotal()) return RunningTotal(state[0], state[1]);
    for (int64_t i = 0; i < outputs_; ++i) state.push_back(Splat(builder_, op_.shapes[i], 0));
    if (length_ > 0 && !state.empty()) {
      state =
          CountedLoop(length_, state, [&](Tensor i, const Tensors& now) { return Step(i, now); });
    }
    TENON_RETURN_IF_ERROR(builder_.status());
    std::rotate(state.begin(), state.end() - outputs_, state.end());
    state.erase(state.begin() + outputs_, state.begin() + outputs_ + inputs_);
    return ToValues(state);
  }

 private:
  // An input has one more axis than the body's parameter for it, and a carry does not.
  absl::Status CountOperands() {
    absl::Status misfit = InvalidArgument("its body does not fit its operands and results");
    if (op_.regions.size() != 1) return misfit;
    const Graph& body = *op_.regions[0];
    if (body.parameters.size() != op_.operands.size()) return misfit;
    Shapes parameters = ShapesOf(op_.operands);
    for (; inputs_ < std::ssize(parameters); ++inputs_) {
      Dims& dims = parameters[inputs_].dims;
      if (std::ssize(dims) == body.parameters[inputs_].rank()) break;
      if (axis_ < 0 || axis_ >= std::ssize(dims) || (inputs_ > 0 && dims[axis_] != length_))
        return misfit;
      length_ = dims[axis_];
      dims.erase(dims.begin() + axis_);
    }
    outputs_ = op_.result_count() - (std::ssize(parameters) - inputs_);
    const auto has_axis = [&](const Shape& shape) { return axis_ >= 0 && axis_ < shape.rank(); };
    const bool fits = parameters == ShapesOf(body.parameters) && outputs_ >= 0 &&
                      length_ <= INT32_MAX && body.results.size() == op_.shapes.size() &&
                      std::all_of(op_.shapes.begin(), op_.shapes.begin() + outputs_, has_axis);
    return fits ? absl::OkStatus() : misfit;
  }

  // Whether it is a cumulative sum or the like, as JAX writes one for a GPU.
  bool IsRunningTotal() const {
    const Graph& body = *op_.regions[0];
    if (!is_associative_ || inputs_ != 1 || outputs_ != 1 || body.parameters.size() != 2 ||
        length_ <= 0 || body.results[0] != body.results[1]) {
      return false;
    }
    const Op& step = *body.results[0].op;
    return step.Is(kHasIdentity) && std::ranges::is_permutation(step.operands, body.parameters);
  }

  // Unlike a loop, a cumulative op keeps the digits of its totals.
  Values RunningTotal(Tensor x, Tensor initial) const {
    const Opcode opcode = op_.regions[0]->results[0].op->opcode;
    const Tensor running =
        Emit(Opcode::kCumulative, {x}, {{Attr::kDimension, axis_}, {Attr::kReverse, is_reverse_}},
             {MakeReducer(builder_, opcode, x.type())})[0];
    const Tensor totals =
        Apply(opcode, {Broadcast(initial, x.dims(), OtherAxes(x.rank(), {axis_})), running});
    const int64_t last = is_reverse_ ? 0 : length_ - 1;
    return {totals, Reshape(SliceAxis(totals, axis_, last, last + 1), initial.dims())};
  }

  Tensors Step(Tensor counter, Tensors state) const {
    const auto start_in = [&](Tensor array) {
      Tensors start(array.rank(), SplatLike(counter, 0));
      start[axis_] = is_reverse_ ? static_cast<double>(length_ - 1) - counter : counter;
      return start;
    };
    const auto slice_of = [&](Tensor array) {
      Dims sizes = array.dims();
      sizes[axis_] = 1;
      return sizes;
    };
    const Graph& body = *op_.regions[0];
    Values arguments(state.begin(), state.end() - outputs_);
    for (int64_t i = 0; i < inputs_; ++i) {
      arguments[i] = Reshape(DynamicSlice(state[i], start_in(state[i]), slice_of(state[i])),
                             body.parameters[i].dims());
    }
    const Tensors results = ToTensors(*counter.builder, counter.builder->Inline(body, arguments));
    std::copy(results.begin() + outputs_, results.end(), state.begin() + inputs_);
    for (int64_t i = 0; i < outputs_; ++i) {
      Tensor& output = state[arguments.size() + i];
      output = DynamicUpdateSlice(output, Reshape(results[i], slice_of(output)), start_in(output));
    }
    return state;
  }

  const Op& op_;
  Builder& builder_;
  const int64_t axis_;
  int64_t length_;
  const bool is_reverse_;
  const bool is_associative_;
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
};

constexpr NamedTranslation kTranslations[] = {
    {"chlo.conj", Unary<Conjugate>},
    {"chlo.constant_like", ConstantLike},
    {"chlo.is_inf", Unary<IsInfinite>},
    {"chlo.is_neg_inf", Unary<IsNegativeInfinity>},
    {"chlo.is_pos_inf", Unary<IsPositiveInfinity>},
    {"chlo.ragged_dot", RaggedDot},
    {"chlo.scan", [](Draft& draft) { return Scan(draft).Build(); }},
    {"chlo.square", Unary<Square>},
};

}  // namespace

Translation FindChloTranslation(absl::string_view name) {
  return absl::StartsWith(name, "chlo.broadcast_") ? Broadcasting : FindIn(kTranslations, name);
}

}  // namespace tenon::source
