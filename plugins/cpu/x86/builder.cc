#include "cpu/x86/builder.h"

namespace tenon::plugin::cpu::x86 {
namespace {

uint64_t Extended(int type, uint64_t bits) {
  const int unused = type == TENON_TYPE_BOOL ? 63 : 64 - 8 * SizeOf(type);
  return IsSigned(type) ? static_cast<int64_t>(bits << unused) >> unused : bits << unused >> unused;
}

}  // namespace

int SizeOf(int type) {
  switch (type) {
    case TENON_TYPE_BOOL:
    case TENON_TYPE_I8:
    case TENON_TYPE_U8:
      return 1;
    case TENON_TYPE_I16:
    case TENON_TYPE_U16:
    case TENON_TYPE_F16:
      return 2;
    case TENON_TYPE_I32:
    case TENON_TYPE_U32:
    case TENON_TYPE_F32:
      return 4;
    case TENON_TYPE_I64:
    case TENON_TYPE_U64:
    case TENON_TYPE_F64:
      return 8;
    default:
      throw Declined{"an unknown type"};
  }
}

Value Builder::Blank(int type, int lanes) {
  return {type, lanes, lanes == 1 && !IsFloat(type) ? 0 : std::max(4, SizeOf(type))};
}

int Builder::PartCount(const Value& value) const {
  return value.is_integer_register() ? 1 : (value.lanes - 1) / LanesOfPart(value) + 1;
}

Value Builder::Map(const Form& form, llvm::ArrayRef<const Value*> operands, int64_t immediate) {
  const Value& first = *operands[0];
  return Fill({first.type, first.lanes, first.lane_bytes}, [&](int part, int bytes) {
    Regs sources;
    for (const Value* operand : operands) sources.push_back(operand->parts[part]);
    return Vector(bytes, form, sources, immediate);
  });
}

Reg Builder::IntegerConstant(int64_t value) {
  return function_.Add({Bank::kInteger, 8, true, value});
}

Reg Builder::Pooled(Bank bank, std::string_view bytes) {
  if (const auto known = pooled_.find(bytes); known != pooled_.end()) return known->second;
  std::string& constants = function_.constants;
  constants.resize(constants.size() + -constants.size() % bytes.size());
  const Reg reg =
      function_.Add({bank, static_cast<uint8_t>(bytes.size()), true, std::ssize(constants)});
  constants += bytes;
  return pooled_[std::string(bytes)] = reg;
}

Reg Builder::VectorConstant(llvm::ArrayRef<uint32_t> words) {
  std::array<uint32_t, 16> padded = {};
  std::ranges::copy(words, padded.begin());
  return Pooled(Bank::kVector,
                {reinterpret_cast<const char*>(padded.data()),
                 static_cast<size_t>(RegisterBytes(4 * static_cast<int>(words.size())))});
}

Reg Builder::MaskConstant(uint16_t bits) {
  const uint64_t padded = bits;
  return Pooled(Bank::kMask, {reinterpret_cast<const char*>(&padded), sizeof padded});
}

Value Builder::Constant(int type, int lanes, uint64_t bits) {
  Value value = Blank(type, lanes);
  value.constant = bits = Extended(type, bits);
  if (value.is_integer_register()) {
    value.parts = {IntegerConstant(static_cast<int64_t>(bits))};
    return value;
  }
  // A mask serves lanes of either size.
  const bool is_mask = type == TENON_TYPE_BOOL;
  llvm::SmallVector<uint32_t, 16> words((is_mask ? vector_bytes() : BytesOfPart(value, 0)) / 4);
  for (size_t i = 0; i < words.size(); ++i)
    words[i] = is_mask ? -bits : bits >> (value.lane_bytes == 8 ? i % 2 * 32 : 0);
  const Reg reg = is_mask && features.has_avx512 ? MaskConstant(-bits) : VectorConstant(words);
  value.parts.assign(PartCount(value), reg);
  if (is_mask) value.splat = reg;
  return value;
}

Instruction& Builder::Append(Kind kind, const Form& form, llvm::ArrayRef<Reg> sources, int bytes,
                             int64_t immediate) {
  Instruction& added = function_.code.emplace_back(kind, form, static_cast<uint8_t>(bytes), depth);
  std::ranges::copy(sources, added.sources.begin());
  added.immediate = immediate;
  return added;
}

Reg Builder::Make(Bank bank, int bytes, const Form& form, llvm::ArrayRef<Reg> sources,
                  int64_t immediate) {
  return Append(Kind::kPure, form, sources, bytes, immediate).result = NewRegister(bank, bytes);
}

Reg Builder::Load(Bank bank, int bytes, const Form& form, const Address& address,
                  llvm::ArrayRef<Reg> sources, int64_t immediate) {
  const Reg result = Make(bank, bytes, form, sources, immediate);
  function_.code.back().address = address;
  return result;
}

void Builder::Store(int bytes, const Form& form, const Address& address,
                    llvm::ArrayRef<Reg> sources) {
  Append(Kind::kEffect, form, sources, bytes).address = address;
}

Reg Builder::Update(Reg operand, int bytes, const Form& form, llvm::ArrayRef<Reg> sources,
                    int64_t immediate) {
  const Reg result = NewRegister(function_.registers[operand].bank, bytes);
  Move(result, operand);
  return Append(Kind::kUpdate, form, sources, bytes, immediate).result = result;
}

}  // namespace tenon::plugin::cpu::x86
