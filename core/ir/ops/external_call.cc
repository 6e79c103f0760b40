#include "core/ir/ops/external_call.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "core/ir/ops/factorization.h"

namespace tenon {
namespace {

using enum Attr;

// The inverse of what binding and the splitting of complex numbers do to a function's shapes.
Shapes ProgramShapes(Shapes stored, std::span<const int64_t> types, const Dims& layouts) {
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto type = static_cast<ElementType>(types[i]);
    if (std::exchange(stored[i].type, type) != type) stored[i].dims.pop_back();
  }
  Shapes shapes = *WithLayouts(std::move(stored), layouts);
  for (Shape& shape : shapes) {
    shape.dims = Pick(shape.dims, InversePermutation(Reversed(shape.minor_to_major)));
    if (std::ranges::is_sorted(shape.minor_to_major, std::greater())) shape.minor_to_major.clear();
  }
  return shapes;
}

// Fills the arrays in turn from one list, as far as it goes.
void Distribute(std::span<const int64_t> list, std::initializer_list<std::span<int64_t>> arrays) {
  for (const std::span<int64_t> array : arrays) {
    const size_t count = std::min(list.size(), array.size());
    std::ranges::copy(list.first(count), array.begin());
    list = list.subspan(count);
  }
}

Dims Joined(std::initializer_list<std::span<const int64_t>> arrays) {
  Dims list;
  for (const std::span<const int64_t> array : arrays)
    list.insert(list.end(), array.begin(), array.end());
  return list;
}

TenonConvolution ConvolutionOf(const Attributes& attrs) {
  TenonConvolution c = {.spatial_rank = std::ssize(attrs.Ints(kWindowStrides)),
                        .groups = attrs.Int(kFeatureGroupCount)};
  Distribute(attrs.Ints(kDimensions), {c.image.sizes, c.filter.sizes, c.output.sizes});
  Distribute(attrs.Ints(kStrides), {c.image.strides, c.filter.strides, c.output.strides});
  Distribute(attrs.Ints(kWindowStrides), {c.strides});
  Distribute(attrs.Ints(kWindowDilations), {c.dilations});
  Distribute(attrs.Ints(kPaddingLow), {c.padding});
  return c;
}

void Write(const TenonConvolution& c, Attributes& attrs) {
  const auto spatial = [&](const int64_t* values) { return Dims(values, values + c.spatial_rank); };
  attrs.Set(kFeatureGroupCount, c.groups);
  attrs.Set(kDimensions, Joined({c.image.sizes, c.filter.sizes, c.output.sizes}));
  attrs.Set(kStrides, Joined({c.image.strides, c.filter.strides, c.output.strides}));
  attrs.Set(kWindowStrides, spatial(c.strides));
  attrs.Set(kWindowDilations, spatial(c.dilations));
  attrs.Set(kPaddingLow, spatial(c.padding));
}

Opcode WrittenOpOf(const TenonClaim& claim) {
  if (IsAmong(claim, kClaimedDots | 1 << TENON_CLAIM_ATTENTION)) return Opcode::kDot;
  if (IsAmong(claim, kClaimedConvolutions)) return Opcode::kConvolution;
  return claim.op == TENON_CLAIM_FFT ? Opcode::kFft : Opcode::kCustomCall;
}

TenonClaim ClaimOf(const Attributes& attrs) {
  const auto small = [&](Attr key) { return static_cast<int32_t>(attrs.Int(key)); };
  const auto strides = [&](Attr key) {
    const Dims& list = attrs.Ints(key);
    return TenonMatrixStrides{list[0], list[1], list[2]};
  };
  TenonClaim claim = {.struct_size = sizeof(TenonClaim),
                      .op = small(kClaimedOp),
                      .type = small(kOperandType),
                      .flags = small(kClaimFlags),
                      .batch = attrs.Int(kBatchCount),
                      .rows = attrs.Int(kRowCount),
                      .columns = attrs.Int(kColumnCount),
                      .reflectors = attrs.Int(kReflectorCount),
                      .result_type = small(kResultType),
                      .depth = attrs.Int(kDepth),
                      .lhs = strides(kLhsStrides),
                      .rhs = strides(kRhsStrides),
                      .convolution = ConvolutionOf(attrs),
                      .fft = {.rank = std::ssize(attrs.Ints(kFftLength))}};
  Distribute(attrs.Ints(kElementTypes), {{&claim.rhs_type, 1}});
  Distribute(attrs.Ints(kFftLength), {claim.fft.lengths});
  if (claim.op == TENON_CLAIM_ATTENTION) {
    std::memcpy(&claim.attention, attrs.Array(kValue).bytes().data(), sizeof claim.attention);
  }
  return claim;
}

}  // namespace

bool IsReservedTarget(absl::string_view target) {
  return absl::StartsWith(target, "tenon.") || IsFactorizationTarget(target);
}

ExternalCall ExternalCallOf(const Op& bound) {
  const Attributes& attrs = bound.attrs;
  if (bound.opcode == Opcode::kClaim) {
    const TenonClaim claim = ClaimOf(attrs);
    return {Describe({.opcode = WrittenOpOf(claim), .location = bound.location}), claim};
  }
  const std::span types(attrs.Ints(kElementTypes));
  ExternalCall call = {
      .description = Describe(bound),
      .target = attrs.String(kCallTargetName),
      .config = attrs.String(kBackendConfig),
      .attributes = attrs.String(kCallAttributes),
      .operands = ProgramShapes(ShapesOf(bound.operands), types, attrs.Ints(kOperandLayouts)),
      .results = ProgramShapes(bound.shapes, types.subspan(bound.operands.size()),
                               attrs.Ints(kResultLayouts)),
      .aliases = attrs.Ints(kAliases)};
  if (attrs.Int(kClaimedOp) == TENON_CLAIM_CALL) {
    call.claim = kClaimOfCall;
    call.results.pop_back();
  }
  return call;
}

Attributes AttributesOf(const TenonClaim& claim) {
  Attributes attrs = {{kClaimedOp, claim.op},
                      {kOperandType, claim.type},
                      {kClaimFlags, claim.flags},
                      {kBatchCount, claim.batch},
                      {kRowCount, claim.rows},
                      {kColumnCount, claim.columns},
                      {kReflectorCount, claim.reflectors},
                      {kResultType, claim.result_type},
                      {kDepth, claim.depth},
                      {kLhsStrides, Dims{claim.lhs.batch, claim.lhs.row, claim.lhs.column}},
                      {kRhsStrides, Dims{claim.rhs.batch, claim.rhs.row, claim.rhs.column}},
                      {kElementTypes, Dims{claim.rhs_type}},
                      {kFftLength, Dims(claim.fft.lengths, claim.fft.lengths + claim.fft.rank)}};
  if (IsAmong(claim, kClaimedConvolutions)) Write(claim.convolution, attrs);
  if (claim.op == TENON_CLAIM_ATTENTION) {
    const auto bytes = std::as_bytes(std::span(&claim.attention, 1));
    attrs.Set(kValue,
              Literal({ElementType::kU8, {std::ssize(bytes)}}, {bytes.begin(), bytes.end()}));
  }
  return attrs;
}

absl::StatusOr<Shapes> WithLayouts(Shapes shapes, const Dims& joined) {
  std::span<const int64_t> rest = joined;
  for (Shape& shape : shapes) {
    const Dims axes = Sequence(shape.rank());
    const auto part = rest.first(std::min(rest.size(), axes.size()));
    rest = rest.subspan(part.size());
    shape.minor_to_major = joined.empty() ? Reversed(axes) : Dims(part.begin(), part.end());
    if (!std::ranges::is_permutation(shape.minor_to_major, axes)) {
      return InvalidArgument("the layout ", ToString(shape.minor_to_major),
                             " does not list each axis once");
    }
  }
  return shapes;
}

}  // namespace tenon
