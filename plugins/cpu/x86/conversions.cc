#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

#define TENON_X86_WIDEN(name) TENON_X86(o.x.name(o.Vector(0), o.Half(1)))
#define TENON_X86_NARROW(name) TENON_X86(o.x.name(o.Half(0), o.Vector(1)))

// Whether `to` has every value of the integer type `from`.
bool Holds(int to, int from) {
  return SizeOf(to) > SizeOf(from) ? IsSigned(to) || !IsSigned(from) : to == from;
}

// For a form between lanes of any sizes. It works on as many as the wider kind fills a part with.
Value MapAcrossSizes(Builder& builder, const Form& form, const Value& value, int type) {
  const Value blank = {type, value.lanes, std::max(4, SizeOf(type))};
  const int widest = std::max(value.lane_bytes, blank.lane_bytes);
  const int step = builder.vector_bytes() / widest;
  const Words old = WordsOf(builder, value);
  Words words;
  for (int first = 0; first < value.lanes; first += step) {
    const int lanes = std::min(step, value.lanes - first);
    const Reg source = Assemble(builder, llvm::ArrayRef(old).slice(first * value.lane_bytes / 4,
                                                                   lanes * value.lane_bytes / 4));
    AppendWords(builder.Vector(Builder::RegisterBytes(lanes * widest), form, source),
                lanes * blank.lane_bytes / 4, words);
  }
  return FromWords(builder, blank, words);
}

Value BetweenIntegers(Builder& builder, const Value& value, int type) {
  if (value.is_integer_register()) {
    return Holds(type, value.type) ? Value{type, 1, 0, value.parts}
                                   : Truncated(builder, type, value.reg());
  }
  if (value.lane_bytes == 4 && SizeOf(type) == 8)
    return MapAcrossSizes(
        builder, IsSigned(value.type) ? TENON_X86_WIDEN(vpmovsxdq) : TENON_X86_WIDEN(vpmovzxdq),
        value, type);
  Value same = {type, value.lanes, value.lane_bytes, value.parts};
  if (value.lane_bytes == 8 && SizeOf(type) < 8) {
    const Words old = WordsOf(builder, value);
    Words low;
    for (size_t i = 0; i < old.size(); i += 2) low.push_back(old[i]);
    same = FromWords(builder, Builder::Blank(type, value.lanes), low);
  }
  return Holds(type, value.type) ? same : Truncated(builder, type, same);
}

// Only AVX-512 converts these in lanes, or a U64 at all.
bool NeedsAvx512(int integer_type) {
  return integer_type == TENON_TYPE_U32 || SizeOf(integer_type) == 8;
}

// The upper lanes come from a zero, so that they neither wait for an old value nor hold a slow one.
#define TENON_X86_FROM_SCALAR(name) TENON_X86(o.x.name(o.Vector(0), o.Vector(2), o.Integer(1)))
#define TENON_X86_TO_SCALAR(name) TENON_X86(o.x.name(o.Integer(0), o.Vector(1)))

Value ScalarToFloat(Builder& builder, const Value& value, int type) {
  const bool is_single = type == TENON_TYPE_F32;
  Form form = is_single ? TENON_X86_FROM_SCALAR(vcvtsi2ss) : TENON_X86_FROM_SCALAR(vcvtsi2sd);
  if (value.type == TENON_TYPE_U64)
    form = is_single ? TENON_X86_FROM_SCALAR(vcvtusi2ss) : TENON_X86_FROM_SCALAR(vcvtusi2sd);
  return {type,
          1,
          SizeOf(type),
          {builder.Vector(16, form, {value.reg(), builder.VectorConstant({0})})}};
}

Value FloatToScalar(Builder& builder, const Value& value, int type) {
  const bool is_single = value.type == TENON_TYPE_F32;
  Form form = is_single ? TENON_X86_TO_SCALAR(vcvttss2si) : TENON_X86_TO_SCALAR(vcvttsd2si);
  if (type == TENON_TYPE_U64)
    form = is_single ? TENON_X86_TO_SCALAR(vcvttss2usi) : TENON_X86_TO_SCALAR(vcvttsd2usi);
  return Truncated(builder, type, builder.Integer(form, value.reg()));
}

Form FormToFloats(int from, int to) {
  const bool is_single = to == TENON_TYPE_F32;
  switch (from) {
    case TENON_TYPE_U32:
      return is_single ? TENON_X86_UNARY(vcvtudq2ps) : TENON_X86_WIDEN(vcvtudq2pd);
    case TENON_TYPE_I64:
      return is_single ? TENON_X86_NARROW(vcvtqq2ps) : TENON_X86_UNARY(vcvtqq2pd);
    case TENON_TYPE_U64:
      return is_single ? TENON_X86_NARROW(vcvtuqq2ps) : TENON_X86_UNARY(vcvtuqq2pd);
    default:
      return is_single ? TENON_X86_UNARY(vcvtdq2ps) : TENON_X86_WIDEN(vcvtdq2pd);
  }
}

Form FormFromFloats(int from, int to) {
  const bool is_single = from == TENON_TYPE_F32;
  switch (to) {
    case TENON_TYPE_U32:
      return is_single ? TENON_X86_UNARY(vcvttps2udq) : TENON_X86_NARROW(vcvttpd2udq);
    case TENON_TYPE_I64:
      return is_single ? TENON_X86_WIDEN(vcvttps2qq) : TENON_X86_UNARY(vcvttpd2qq);
    case TENON_TYPE_U64:
      return is_single ? TENON_X86_WIDEN(vcvttps2uqq) : TENON_X86_UNARY(vcvttpd2uqq);
    default:
      return is_single ? TENON_X86_UNARY(vcvttps2dq) : TENON_X86_NARROW(vcvttpd2dq);
  }
}

Value FromHalves(Builder& builder, const Value& value) {
  return builder.Fill(Builder::Blank(TENON_TYPE_F32, value.lanes), [&](int part, int bytes) {
    const Reg halves = value.is_integer_register() ? ToLane(builder, value)
                       : !value.packed.empty()
                           ? value.packed[part]
                           : Packed(builder, value.parts[part], bytes / 4, value.type);
    return builder.Vector(bytes, TENON_X86_WIDEN(vcvtph2ps), halves);
  });
}

Value ToHalves(Builder& builder, const Value& value) {
  const Value packed = builder.Map(TENON_X86(o.x.vcvtps2ph(o.Half(0), o.Vector(1), 0)), {&value});
  Value halves = builder.Map(TENON_X86_WIDEN(vpmovzxwd), {&packed});
  if (value.lanes == 1) return FromLane(builder, TENON_TYPE_F16, halves.reg());
  halves.type = TENON_TYPE_F16;
  halves.packed = packed.parts;
  return halves;
}

uint64_t OneOf(int type) {
  return type == TENON_TYPE_F32   ? std::bit_cast<uint32_t>(1.0F)
         : type == TENON_TYPE_F64 ? std::bit_cast<uint64_t>(1.0)
                                  : 1;
}

}  // namespace

Value Convert(Builder& builder, const Value& value, int type) {
  const int from = value.type;
  if (from == type) return value;
  if (from == TENON_TYPE_F16 && type == TENON_TYPE_F32) return FromHalves(builder, value);
  if (from == TENON_TYPE_F32 && type == TENON_TYPE_F16) return ToHalves(builder, value);
  if (type == TENON_TYPE_BOOL || type == TENON_TYPE_F16 || from == TENON_TYPE_F16)
    throw Declined{"a conversion that kernels lack"};
  if (from == TENON_TYPE_BOOL) {
    if (value.lanes == 1 && !IsFloat(type)) return {type, 1, 0, InForm(builder, value, 0).parts};
    return Select(builder, value, builder.Constant(type, value.lanes, OneOf(type)),
                  builder.Constant(type, value.lanes, 0));
  }
  if (!IsFloat(from) && !IsFloat(type)) return BetweenIntegers(builder, value, type);
  if (IsFloat(from) && IsFloat(type))
    return MapAcrossSizes(
        builder, type == TENON_TYPE_F64 ? TENON_X86_WIDEN(vcvtps2pd) : TENON_X86_NARROW(vcvtpd2ps),
        value, type);
  const int integer = IsFloat(from) ? type : from;
  if (!builder.features.has_avx512 &&
      (value.lanes == 1 ? integer == TENON_TYPE_U64 : NeedsAvx512(integer)))
    throw Declined{"a conversion of unsigned or 64-bit integers"};
  if (value.lanes == 1)
    return IsFloat(type) ? ScalarToFloat(builder, value, type)
                         : FloatToScalar(builder, value, type);
  if (IsFloat(type)) return MapAcrossSizes(builder, FormToFloats(from, type), value, type);
  return Truncated(builder, type, MapAcrossSizes(builder, FormFromFloats(from, type), value, type));
}

Value Bitcast(Builder& builder, Value value, int type) {
  if (value.constant) return builder.Constant(type, value.lanes, *value.constant);
  if (value.lanes == 1 && IsFloat(type) != IsFloat(value.type)) {
    return IsFloat(type) ? Value{type, 1, SizeOf(type), {ToLane(builder, value)}}
                         : FromLane(builder, type, value.reg());
  }
  if (IsSigned(type) != IsSigned(value.type)) {
    if (value.is_integer_register()) return Truncated(builder, type, value.reg());
    value.parts = Truncated(builder, type, value).parts;
  }
  value.type = type;
  return value;
}

Reg Packed(Builder& builder, Reg part, int lanes, int type) {
  const int size = SizeOf(type);
  const int bytes = Builder::RegisterBytes(4 * lanes);
  if (builder.features.has_avx512) {
    return builder.Vector(bytes,
                          size == 2 ? TENON_X86_NARROW(vpmovdw)
                                    : TENON_X86(o.x.vpmovdb(o.Vector(0, 16), o.Vector(1))),
                          part);
  }
  // First within each half of the register.
  constexpr std::array<uint32_t, 8> kOfBytes = {0x0c080400, 0, 0, 0, 0x0c080400, 0, 0, 0};
  constexpr std::array<uint32_t, 8> kOfPairs = {0x05040100, 0x0d0c0908, 0, 0,
                                                0x05040100, 0x0d0c0908, 0, 0};
  const Reg halves =
      builder.Vector(bytes, TENON_X86_BINARY(vpshufb),
                     {part, builder.VectorConstant(size == 1 ? kOfBytes : kOfPairs)});
  Words words;
  for (int i = 0; i < bytes / 16 * size; ++i) words.push_back({halves, i / size * 4 + i % size});
  return Assemble(builder, words);
}

}  // namespace tenon::plugin::cpu::x86
