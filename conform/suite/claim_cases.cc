// Programs that are large enough to be offered to a plugin's libraries, one for each kind of claim.
#include <cmath>

#include "c_api/tenon_calls.h"
#include "c_api/tenon_claims.h"
#include "conform/random/case.h"
#include "conform/random/random.h"
#include "conform/suite/suite.h"
#include "core/ir/ops/external_call.h"
#include "core/ir/printer.h"
#include "core/ir/tensor.h"
#include "core/reference/evaluate.h"
#include "core/runtime/sized_struct.h"

namespace tenon::test {
namespace {

using enum ElementType;

// Builds a case whose arguments are small integers, so that sums are exact in any order.
class CaseBuilder {
 public:
  Tensor Argument(const Shape& shape) {
    test_.arguments.push_back(random_.Integers(shape, -2, 2));
    test_.program.signature.parameters.push_back({shape});
    return {builder_.Parameter(shape), &builder_};
  }

  Case Finish(const Tensors& results) {
    for (const Tensor& result : results)
      test_.program.signature.results.push_back({result.shape()});
    test_.program.main = builder_.Finish(ToValues(results)).value();
    return test_;
  }

 private:
  Builder builder_;
  Random random_{0};
  Case test_ = {.threads = 2};
};

// Some terms of the bias are NaNs, which the ReLU must keep.
Tensor WithEpilogue(CaseBuilder& builder, Tensor sum) {
  const Tensor terms = builder.Argument({sum.type(), {sum.dims().back()}});
  const Tensor bias = Select(Eq(terms, 2), SplatLike(terms, NAN), terms);
  return Max(sum + Broadcast(bias, sum.dims(), {sum.rank() - 1}) + builder.Argument(sum.shape()),
             0);
}

Tensor LargeDot(CaseBuilder& builder, ElementType lhs, ElementType rhs, ElementType result) {
  Attributes attrs;
  DotAxes{.lhs_contracting = {1}, .rhs_contracting = {0}}.WriteTo(attrs);
  const ElementType common = lhs == rhs ? lhs : result;
  const Tensor a = Convert(builder.Argument({lhs, {256, 144}}), common);
  const Tensor b = Convert(builder.Argument({rhs, {144, 240}}), common);
  return Emit(Opcode::kDot, {a, b}, attrs, {}, {{result, {256, 240}}})[0];
}

// The arrays of one layer with a stride of 2, and with more padding at the far end.
const Shape kImage = {kF32, {4, 24, 26, 32}};
const Shape kFilter = {kF32, {3, 3, 32, 48}};
const Shape kOutput = {kF32, {4, 12, 13, 48}};
const Dims kFeaturesLast = {0, 3, 1, 2};
const Dims kOnes = {1, 1};
const Dims kTwos = {2, 2};

Tensor Convolve(const Tensors& operands, const ConvAxes& axes, const Window& window) {
  Attributes attrs;
  axes.WriteTo(attrs);
  window.WriteTo(attrs);
  return Emit(Opcode::kConvolution, operands, attrs)[0];
}

Tensor Forward(CaseBuilder& builder) {
  return Convolve({builder.Argument(kImage), builder.Argument(kFilter)},
                  {kFeaturesLast, {3, 2, 0, 1}, kFeaturesLast, {0, 0}},
                  {{}, kTwos, {0, 0}, kOnes, kOnes, kOnes});
}

Tensor ImageGradient(CaseBuilder& builder) {
  return Convolve({builder.Argument(kOutput), Reverse(builder.Argument(kFilter), {0, 1})},
                  {kFeaturesLast, {2, 3, 0, 1}, kFeaturesLast, {0, 0}},
                  {{}, kOnes, kTwos, kOnes, kTwos, kOnes});
}

Tensor FilterGradient(CaseBuilder& builder) {
  return Convolve({builder.Argument(kImage), builder.Argument(kOutput)},
                  {{3, 0, 1, 2}, {3, 0, 1, 2}, {2, 3, 0, 1}, {0, 0}},
                  {{}, kOnes, {0, 0}, kOnes, kOnes, kTwos});
}

// A spectrum is any array, though only a part of it can come from a real signal.
Tensor Fft(CaseBuilder& builder, FftType type) {
  const Dims dims = {3, 30, type == FftType::kIrfft ? 21 : 40};
  Tensor x = builder.Argument({kF32, dims});
  if (type != FftType::kRfft) x = Apply(Opcode::kComplex, {x, builder.Argument({kF32, dims})});
  return Emit(Opcode::kFft, {x},
              {{Attr::kFftType, static_cast<int64_t>(type)}, {Attr::kFftLength, Dims{30, 40}}})[0];
}

// The keys are shared among the heads. All values are positive, so that no sum cancels.
Tensor Attention(CaseBuilder& builder, bool is_causal) {
  const Tensor queries = builder.Argument({kF32, {2, 4, 120, 40}});
  const Tensor keys = builder.Argument({kF32, {2, 130, 40}});
  const Tensor values = builder.Argument({kF32, {2, 130, 32}}) + 3;
  Tensor scores = Dot(queries, keys, {{0}, {0}, {3}, {2}}) * 0.125;
  const auto position = [&](int64_t axis) {
    return Iota(*scores.builder, {kI32, scores.dims()}, axis);
  };
  if (is_causal) scores = Select(Ge(position(2), position(3)), scores, SplatLike(scores, -1e30));
  const auto total = [](Tensor x, Opcode opcode) {
    return Broadcast(Reduce(x, opcode, {3}), x.dims(), {0, 1, 2});
  };
  const Tensor powers = Apply(Opcode::kExp, {scores - total(scores, Opcode::kMaximum)});
  return Dot(powers / total(powers, Opcode::kAdd), values, {{0}, {0}, {3}, {1}});
}

TenonClaimsExtension ClaimsOf(const Device& device) {
  const auto find = device.plugin().extension;
  const void* found = find != nullptr ? find(device.backend(), TENON_EXTENSION_CLAIMS) : nullptr;
  return found != nullptr ? Widened(static_cast<const TenonClaimsExtension*>(found))
                          : TenonClaimsExtension{};
}

// Attention's sums are not exact. This allows an ULP for each of their positive terms.
std::string CompareAttention(const Case& test, const std::string& plugin) {
  constexpr double kTolerance = 130 * 0x1p-23;
  const absl::StatusOr<Literals> actual =
      RunOnDevice({plugin}, Print(test.program), test.arguments);
  if (!actual.ok()) return std::string(actual.status().message());
  const Literal expected = reference::Evaluate(*test.program.main, test.arguments).value()[0];
  for (int64_t i = 0; i < expected.shape().elements(); ++i) {
    const double value = (*actual)[0].DoubleAt(i);
    if (std::abs(value / expected.DoubleAt(i) - 1) <= kTolerance) continue;
    return absl::StrCat("element ", i, " is ", value, ", not ", expected.DoubleAt(i));
  }
  return "";
}

void AddClaim(Suite& suite, const std::string& name, TenonClaimOp op,
              const std::function<Tensor(CaseBuilder&)>& build) {
  suite.Add("claim/" + name, Rule::kExtensions, [=, plugin = suite.plugin](Device& device) {
    if ((ClaimsOf(device).ops >> op & 1) == 0) throw Skip("the plugin does not list the op");
    CaseBuilder builder;
    const Case test = builder.Finish({build(builder)});
    const std::string fault =
        (op == TENON_CLAIM_ATTENTION ? CompareAttention : CompareWithReference)(test, plugin);
    Require(fault.empty(), fault, "\n", Print(test.program));
  });
}

// What a named op computes is the plugin's own affair.
void CheckNames(Device& device) {
  const TenonClaimsExtension claims = ClaimsOf(device);
  if ((claims.ops >> TENON_CLAIM_CALL & 1) == 0) throw Skip("the plugin does not list the op");
  Require(claims.names != nullptr && claims.names[0] != nullptr, "it lists calls but no names");
  const TenonConfigValue no_attributes = {"", TENON_CONFIG_DICTIONARY};
  const TenonCustomCall call = {.struct_size = sizeof call,
                                .target = "no such name",
                                .config = "",
                                .attributes = &no_attributes};
  TenonClaim claim = kClaimOfCall;
  claim.call = &call;
  TenonClaimTerms terms = {sizeof terms};
  Require(!MessageOf(claims.claim(device.backend(), device.description().target, &claim, &terms))
               .empty(),
          "it claims a call whose name it does not list");
}

}  // namespace

void AddClaimCases(Suite& suite) {
  suite.Add("claim/call/names", Rule::kExtensions, CheckNames);
  AddClaim(suite, "attention/plain", TENON_CLAIM_ATTENTION,
           [](CaseBuilder& builder) { return Attention(builder, false); });
  AddClaim(suite, "attention/masked", TENON_CLAIM_ATTENTION,
           [](CaseBuilder& builder) { return Attention(builder, true); });
  AddClaim(suite, "dot/epilogue", TENON_CLAIM_DOT, [](CaseBuilder& builder) {
    return WithEpilogue(builder, LargeDot(builder, kF32, kF32, kF32));
  });
  AddClaim(suite, "dot/integer", TENON_CLAIM_INTEGER_DOT,
           [](CaseBuilder& builder) { return LargeDot(builder, kI8, kI8, kI32); });
  AddClaim(suite, "dot/float8", TENON_CLAIM_FLOAT8_DOT,
           [](CaseBuilder& builder) { return LargeDot(builder, kF8E4M3FN, kF8E5M2, kF32); });
  AddClaim(suite, "convolution/forward", TENON_CLAIM_CONVOLUTION, Forward);
  AddClaim(suite, "convolution/epilogue", TENON_CLAIM_CONVOLUTION,
           [](CaseBuilder& builder) { return WithEpilogue(builder, Forward(builder)); });
  AddClaim(suite, "convolution/image_gradient", TENON_CLAIM_IMAGE_GRADIENT, ImageGradient);
  AddClaim(suite, "convolution/filter_gradient", TENON_CLAIM_FILTER_GRADIENT, FilterGradient);
  for (const auto& [name, type] : {std::pair("forward", FftType::kFft),
                                   {"inverse", FftType::kIfft},
                                   {"from_real", FftType::kRfft},
                                   {"to_real", FftType::kIrfft}}) {
    AddClaim(suite, std::string("fft/") + name, TENON_CLAIM_FFT,
             [type = type](CaseBuilder& builder) { return Fft(builder, type); });
  }
}

}  // namespace tenon::test
