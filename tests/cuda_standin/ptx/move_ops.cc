// mov, selp and cvta: instructions that pass bits on.
#include "ptx/lanewise.h"

namespace cuda_standin::ptx {
namespace {

Type PartType(Decoder& d, Type whole, size_t parts) {
  d.Check(whole.kind == Type::kBits && (parts == 2 || parts == 4) && whole.bits / parts >= 8);
  return {Type::kBits, static_cast<int>(whole.bits / parts)};
}

Value Join(Decoder& d, Type type, std::span<const Operand> parts) {
  const Type part_type = PartType(d, type, parts.size());
  Value whole = d.Constant(0, type.wide());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value part = Extend(d, d.Source(parts[i], part_type), part_type);
    whole = WithBits(type.wide(), [&]<typename T>(T) {
      return Map(
          d, [](T rest, uint32_t bits, T shift) { return rest | T{bits} << shift; }, whole, part,
          d.Constant(i * part_type.bits, type.wide()));
    });
  }
  return whole;
}

void Split(Decoder& d, Type type, std::span<const Operand> parts, Value whole) {
  const Type part_type = PartType(d, type, parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    d.Assign(parts[i], part_type, WithBits(type.wide(), [&]<typename T>(T) {
               return Map(
                   d, [](T bits, T shift) { return static_cast<uint32_t>(bits >> shift); }, whole,
                   d.Constant(i * part_type.bits, type.wide()));
             }));
  }
}

void Mov(Decoder& d) {
  const Type type = d.TakeType();
  const Operand& source = d.operand(1);
  if (d.operand(0).kind == Operand::kList) {
    Split(d, type, d.Items(0), d.Source(source, type));
  } else if (source.kind == Operand::kList) {
    d.SetResult(type, Join(d, type, source.items));
  } else {
    d.SetResult(type, d.IsRegister(source) ? d.Source(source, type) : d.Address(source));
  }
}

void Selp(Decoder& d) {
  const Type type = d.TakeType();
  d.SetResult(type, WithBits(type.wide(), [&]<typename T>(T) {
                return Map(
                    d, [](T a, T b, uint32_t p) { return (p & 1) != 0 ? a : b; }, d.Source(1, type),
                    d.Source(2, type), d.Source(3, kPred));
              }));
}

void Cvta(Decoder& d) {
  const bool from_generic = d.Take("to");
  const uint64_t window = WindowOf(d.TakeSpace());
  d.SetResult(d.TakeType(),
              AddressPlus(d, d.Address(d.operand(1)), from_generic ? -window : window));
}

}  // namespace

void EmitMove(Decoder& d, Value to, Value from) {
  WithBits(to.wide, [&]<typename T>(T) {
    const auto copy = [](T bits) { return bits; };
    d.Emit(Lanewise<std::remove_const_t<decltype(copy)>>::template Handle<false>, {to, from});
  });
}

Value AddressPlus(Decoder& d, Value address, uint64_t offset) {
  if (offset == 0) return address;
  return Map(d, [](uint64_t a, uint64_t b) { return a + b; }, address, d.Constant(offset, true));
}

Value Resize(Decoder& d, Value value, bool wide, bool is_signed) {
  if (value.wide == wide) return value;
  if (!wide) return Map(d, [](uint64_t a) { return static_cast<uint32_t>(a); }, value);
  if (is_signed) return Map(d, [](int32_t a) { return int64_t{a}; }, value);
  return Map(d, [](uint32_t a) { return uint64_t{a}; }, value);
}

Value Extend(Decoder& d, Value value, Type type) {
  if (type.bits >= 32) return value;
  if (!type.is_signed()) {
    return Map(
        d, [](uint32_t a, uint32_t b) { return a & b; }, value, d.Constant((1U << type.bits) - 1));
  }
  return Map(
      d, [](int32_t a, int32_t unused) { return a << unused >> unused; }, value,
      d.Constant(32 - type.bits));
}

Value HighHalf(Decoder& d, Value packed) {
  return Map(d, [](uint32_t a) { return a >> 16; }, packed);
}

Value PackHalves(Decoder& d, Value low, Value high) {
  return Map(d, [](uint32_t a, uint32_t b) { return (a & 0xFFFF) | b << 16; }, low, high);
}

bool DecodeMove(Decoder& d) {
  if (d.opcode() == "mov") {
    Mov(d);
  } else if (d.opcode() == "selp") {
    Selp(d);
  } else if (d.opcode() == "cvta") {
    Cvta(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace cuda_standin::ptx
