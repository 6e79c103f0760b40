#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// For lanes of 4 bytes and of 8.
#define TENON_X86_BY_SIZE(value, shape, narrow, wide) \
  ((value).lane_bytes == 4 ? TENON_X86_##shape(narrow) : TENON_X86_##shape(wide))

// The sources are the addend and then the factors. Any of them may be in the result's register.
#define TENON_X86_FUSED(suffix)                                                         \
  Form{[](Operands& o) {                                                                \
         const auto [result, addend, first, second] = o.numbers;                        \
         if (result != addend && result == first)                                       \
           return o.x.vfmadd132##suffix(o.Vector(0), o.Vector(1), o.VectorOrMemory(3)); \
         if (result != addend && result == second)                                      \
           return o.x.vfmadd132##suffix(o.Vector(0), o.Vector(1), o.Vector(2));         \
         if (result != addend) o.x.vmovaps(o.Vector(0), o.Vector(1));                   \
         o.x.vfmadd231##suffix(o.Vector(0), o.Vector(2), o.VectorOrMemory(3));          \
       },                                                                               \
       2}

void RequireAvx512(const Builder& builder, const char* reason) {
  if (!builder.features.has_avx512) throw Declined{reason};
}

Value Rounded(Builder& builder, const Value& a, int mode) {
  constexpr int kNoException = 8;
  const Form form = builder.features.has_avx512
                        ? TENON_X86_BY_SIZE(a, UNARY_WITH_BYTE, vrndscaleps, vrndscalepd)
                        : TENON_X86_BY_SIZE(a, UNARY_WITH_BYTE, vroundps, vroundpd);
  return builder.Map(form, {&a}, mode | kNoException);
}

Value ApplyToFloats(Builder& builder, int opcode, const Value& a, const Value& b) {
  const auto binary = [&](const Form& form) { return builder.Map(form, {&a, &b}); };
  switch (opcode) {
    case TENON_OP_ADD:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vaddps, vaddpd));
    case TENON_OP_SUB:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vsubps, vsubpd));
    case TENON_OP_MUL:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vmulps, vmulpd));
    case TENON_OP_DIV:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vdivps, vdivpd));
    case TENON_OP_MIN:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vminps, vminpd));
    case TENON_OP_MAX:
      return binary(TENON_X86_BY_SIZE(a, BINARY, vmaxps, vmaxpd));
    case TENON_OP_SQRT:
      return builder.Map(TENON_X86_BY_SIZE(a, UNARY, vsqrtps, vsqrtpd), {&a});
    case TENON_OP_FLOOR:
      return Rounded(builder, a, 1);
    case TENON_OP_ROUND:
      return Rounded(builder, a, 0);
    default:
      throw Declined{"a remainder of floats"};
  }
}

Value Shifted(Builder& builder, bool is_left, const Value& a, const Value& b) {
  const bool keeps_sign = !is_left && IsSigned(a.type);
  if (keeps_sign && a.lane_bytes == 8) RequireAvx512(builder, "a signed shift of 64 bits");
  if (b.constant) {
    const Form form = is_left      ? TENON_X86_BY_SIZE(a, UNARY_WITH_BYTE, vpslld, vpsllq)
                      : keeps_sign ? TENON_X86_BY_SIZE(a, UNARY_WITH_BYTE, vpsrad, vpsraq)
                                   : TENON_X86_BY_SIZE(a, UNARY_WITH_BYTE, vpsrld, vpsrlq);
    return builder.Map(form, {&a}, static_cast<int64_t>(*b.constant % 64));
  }
  const Form form = is_left      ? TENON_X86_BY_SIZE(a, BINARY, vpsllvd, vpsllvq)
                    : keeps_sign ? TENON_X86_BY_SIZE(a, BINARY, vpsravd, vpsravq)
                                 : TENON_X86_BY_SIZE(a, BINARY, vpsrlvd, vpsrlvq);
  return builder.Map(form, {&a, &b});
}

Value Extremum(Builder& builder, bool is_least, const Value& a, const Value& b) {
  if (a.lane_bytes == 8 && !builder.features.has_avx512) {
    return Select(builder, CompareVectors(builder, TENON_OP_LT, a, b), is_least ? a : b,
                  is_least ? b : a);
  }
  if (IsSigned(a.type))
    return builder.Map(is_least ? TENON_X86_BY_SIZE(a, BINARY, vpminsd, vpminsq)
                                : TENON_X86_BY_SIZE(a, BINARY, vpmaxsd, vpmaxsq),
                       {&a, &b});
  return builder.Map(is_least ? TENON_X86_BY_SIZE(a, BINARY, vpminud, vpminuq)
                              : TENON_X86_BY_SIZE(a, BINARY, vpmaxud, vpmaxuq),
                     {&a, &b});
}

int TruthTable(int opcode, int a, int b) {
  return opcode == TENON_OP_AND ? a & b : opcode == TENON_OP_OR ? a | b : a ^ b;
}

}  // namespace

Value Truncated(Builder& builder, int type, Value wide) {
  wide = {type, wide.lanes, wide.lane_bytes, wide.parts};
  if (SizeOf(type) >= 4) return wide;
  const int unused = 32 - 8 * SizeOf(type);
  if (!IsSigned(type)) {
    const Value used = builder.ConstantLike(wide, ~uint64_t{0});
    return builder.Map(TENON_X86_BINARY(vandps), {&wide, &used});
  }
  const Value high = builder.Map(TENON_X86_UNARY_WITH_BYTE(vpslld), {&wide}, unused);
  return builder.Map(TENON_X86_UNARY_WITH_BYTE(vpsrad), {&high}, unused);
}

Value ApplyToVectors(Builder& builder, int opcode, const Value& a, const Value& b) {
  if (IsFloat(a.type)) return ApplyToFloats(builder, opcode, a, b);
  const auto binary = [&](const Form& form) { return builder.Map(form, {&a, &b}); };
  switch (opcode) {
    case TENON_OP_ADD:
      return Truncated(builder, a.type, binary(TENON_X86_BY_SIZE(a, BINARY, vpaddd, vpaddq)));
    case TENON_OP_SUB:
      return Truncated(builder, a.type, binary(TENON_X86_BY_SIZE(a, BINARY, vpsubd, vpsubq)));
    case TENON_OP_MUL:
      if (a.lane_bytes == 8) RequireAvx512(builder, "a product of 64 bits");
      return Truncated(builder, a.type, binary(TENON_X86_BY_SIZE(a, BINARY, vpmulld, vpmullq)));
    case TENON_OP_MIN:
    case TENON_OP_MAX:
      return Extremum(builder, opcode == TENON_OP_MIN, a, b);
    case TENON_OP_AND:
      return binary(TENON_X86_BINARY(vandps));
    case TENON_OP_OR:
      return binary(TENON_X86_BINARY(vorps));
    case TENON_OP_XOR:
      return binary(TENON_X86_BINARY(vxorps));
    case TENON_OP_SHL:
      return Truncated(builder, a.type, Shifted(builder, /*is_left=*/true, a, b));
    case TENON_OP_SHR:
      return Shifted(builder, /*is_left=*/false, a, b);
    default:
      throw Declined{"a division or count of bits in lanes"};
  }
}

// Each instruction multiplies the even lanes into 64 bits.
Value HighProductOfVectors(Builder& builder, const Value& a, const Value& b) {
  if (a.lane_bytes == 8) throw Declined{"a division of 64 bits in lanes"};
  return builder.Fill(Builder::Blank(a.type, a.lanes), [&](int part, int bytes) {
    const auto multiply = [&](Reg x) {
      return builder.Vector(bytes, TENON_X86_BINARY(vpmuludq), {x, b.parts[part]});
    };
    const Reg even = multiply(a.parts[part]);
    const Reg odd =
        multiply(builder.Vector(bytes, TENON_X86_UNARY_WITH_BYTE(vpsrlq), a.parts[part], 32));
    Words words;
    for (int lane = 0; lane < bytes / 4; ++lane)
      words.push_back({lane % 2 == 0 ? even : odd, lane | 1});
    return Assemble(builder, words);
  });
}

Value MultiplyAdd(Builder& builder, const Value& a, const Value& b, const Value& c) {
  if (a.constant && !b.constant) return MultiplyAdd(builder, b, a, c);
  return builder.Fill(Builder::Blank(a.type, a.lanes), [&](int part, int bytes) {
    const Reg result = builder.NewRegister(Bank::kVector, bytes);
    const Form form = a.lane_bytes == 4 ? TENON_X86_FUSED(ps) : TENON_X86_FUSED(pd);
    return builder.Append(Kind::kFused, form, {c.parts[part], a.parts[part], b.parts[part]}, bytes)
               .result = result;
  });
}

Value Dot(Builder& builder, int64_t kind, const Value& totals, const Value& a, const Value& b) {
  const Features& features = builder.features;
  if (kind == TENON_DOT_I16 && !features.has_vnni) {
    return ApplyToVectors(builder, TENON_OP_ADD, totals,
                          builder.Map(TENON_X86_BINARY(vpmaddwd), {&a, &b}));
  }
  if (kind < 0 || kind > TENON_DOT_BF16 ||
      !(kind == TENON_DOT_BF16 ? features.has_bf16 : features.has_vnni))
    throw Declined{"an unknown dot"};
#define TENON_X86_VNNI(name)                                \
  TENON_X86(o.x.name(o.Vector(0), o.Vector(1), o.Vector(2), \
                     static_cast<Xbyak::PreferredEncoding>(o.immediate)))
  const Form form = kind == TENON_DOT_BF16  ? TENON_X86_BINARY(vdpbf16ps)
                    : kind == TENON_DOT_I16 ? TENON_X86_VNNI(vpdpwssd)
                                            : TENON_X86_VNNI(vpdpbusd);
  return builder.Fill(Builder::Blank(totals.type, totals.lanes), [&](int part, int bytes) {
    return builder.Update(totals.parts[part], bytes, form, {a.parts[part], b.parts[part]},
                          features.has_avx512 ? Xbyak::EvexEncoding : Xbyak::VexEncoding);
  });
}

Value CombineBits(Builder& builder, int outer, int inner, const Value& a, const Value& b,
                  const Value& c) {
  if (a.constant && !b.constant) return CombineBits(builder, outer, inner, b, a, c);
  const int table = TruthTable(outer, TruthTable(inner, 0xf0, 0xcc), 0xaa);
  return builder.Fill(Builder::Blank(a.type, a.lanes), [&](int part, int bytes) {
    return builder.Update(a.parts[part], bytes, TENON_X86_BINARY_WITH_BYTE(vpternlogd),
                          {b.parts[part], c.parts[part]}, table);
  });
}

Value RotateLeft(Builder& builder, const Value& x, int bits) {
  return builder.Map(TENON_X86_BY_SIZE(x, UNARY_WITH_BYTE, vprold, vprolq), {&x}, bits);
}

}  // namespace tenon::plugin::cpu::x86
