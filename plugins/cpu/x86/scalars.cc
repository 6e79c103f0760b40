#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

using namespace Xbyak::util;

#define TENON_X86_IN_PLACE(name) \
  Form{[](Operands& o) { o.WithInteger(1, [&](const auto& b) { o.x.name(o.Integer(0), b); }); }, 0}
#define TENON_X86_SHIFT(name) TENON_X86(o.x.name(o.Integer(0), o.Byte()))
#define TENON_X86_SHIFT_BY_REGISTER(name) \
  TENON_X86(o.x.name(o.Integer(0), o.Integer(1), o.Integer(2)))

void Compare(Operands& o) {
  o.WithInteger(2, [&](const auto& right) { o.x.cmp(o.Integer(1), right); });
}

void SetIf(Operands& o) {
  Compare(o);
  for (const int byte : {0x0f, 0x90 | o.Byte(), 0xc0 | dl.getIdx()}) o.x.db(byte);
  o.x.movzx(o.Word(0), dl);
}

void MoveOnFlags(Operands& o, int source) {
  const int to = o.numbers[0];
  const int from = o.numbers[source];
  for (const int byte :
       {0x48 | to / 8 << 2 | from / 8, 0x0f, 0x40 | o.Byte(), 0xc0 | to % 8 << 3 | from % 8})
    o.x.db(byte);
}

void MoveIf(Operands& o) {
  Compare(o);
  MoveOnFlags(o, 3);
}

// Takes the source if the result's earlier value passes the test against it.
void ReplaceIf(Operands& o) {
  o.x.cmp(o.Integer(0), o.Integer(1));
  MoveOnFlags(o, 1);
}

// The immediate says whether it is signed, and whether the remainder is wanted.
enum Division : uint8_t { kIsSigned = 1, kWantsRemainder = 2 };
void Divide(Operands& o) {
  const Xbyak::Address divisor = qword[rsp + frame::kSpareWords];
  const Xbyak::Address saved = qword[rsp + frame::kSpareWords + 8];
  o.x.mov(divisor, o.Integer(2));
  o.x.mov(saved, rax);
  o.x.mov(rax, o.Integer(1));
  if ((o.immediate & kIsSigned) != 0) {
    o.x.cqo();
    o.x.idiv(divisor);
  } else {
    o.x.xor_(edx, edx);
    o.x.div(divisor);
  }
  if ((o.immediate & kWantsRemainder) == 0) o.x.mov(rdx, rax);
  o.x.mov(rax, saved);
  o.x.mov(o.Integer(0), rdx);
}

Value ValueIn(int type, Reg reg) { return {type, 1, 0, {reg}}; }

std::optional<int32_t> ImmediateOf(const Value& value) {
  const auto number = static_cast<int32_t>(value.constant.value_or(0));
  return value.constant == static_cast<uint64_t>(int64_t{number}) ? std::optional(number)
                                                                  : std::nullopt;
}

Reg Sum(Builder& builder, const Value& a, const Value& b) {
  const std::optional<int32_t> offset = ImmediateOf(b);
  return AddressIn(builder, {a.reg(), offset ? kNone : b.reg(), 1, offset.value_or(0)});
}

Reg Product(Builder& builder, const Value& a, const Value& b) {
  const std::optional<int32_t> factor = ImmediateOf(b);
  if (!factor)
    return builder.Update(a.reg(), 0, TENON_X86(o.x.imul(o.Integer(0), o.Integer(1))), b.reg());
  return builder.Integer(
      TENON_X86(o.x.imul(o.Integer(0), o.Integer(1), static_cast<int>(o.immediate))), a.reg(),
      *factor);
}

Reg Shifted(Builder& builder, bool is_left, const Value& a, const Value& b) {
  if (b.constant) {
    const Form form = is_left            ? TENON_X86_SHIFT(shl)
                      : IsSigned(a.type) ? TENON_X86_SHIFT(sar)
                                         : TENON_X86_SHIFT(shr);
    return builder.Update(a.reg(), 0, form, {}, static_cast<int64_t>(*b.constant % 64));
  }
  const Form form = is_left            ? TENON_X86_SHIFT_BY_REGISTER(shlx)
                    : IsSigned(a.type) ? TENON_X86_SHIFT_BY_REGISTER(sarx)
                                       : TENON_X86_SHIFT_BY_REGISTER(shrx);
  return builder.Integer(form, {a.reg(), b.reg()});
}

// The zeros that extend a narrow type do not count.
Value CountBits(Builder& builder, int opcode, const Value& a) {
  const int unused = 64 - 8 * SizeOf(a.type);
  const Value bits = ApplyToScalars(builder, TENON_OP_AND, ValueIn(TENON_TYPE_U64, a.reg()),
                                    builder.Constant(TENON_TYPE_U64, 1, ~uint64_t{0} >> unused));
  if (opcode == TENON_OP_POPCOUNT)
    return ValueIn(a.type,
                   builder.Integer(TENON_X86(o.x.popcnt(o.Integer(0), o.Integer(1))), bits.reg()));
  const Reg zeros = builder.Integer(TENON_X86(o.x.lzcnt(o.Integer(0), o.Integer(1))), bits.reg());
  return ValueIn(a.type, AddressIn(builder, {.base = zeros, .offset = -unused}));
}

}  // namespace

Condition CompareScalars(int opcode, const Value& a, const Value& b) {
  if (opcode == TENON_OP_EQ || opcode == TENON_OP_NE)
    return {a.reg(), b.reg(), opcode == TENON_OP_EQ ? kEqual : kNotEqual};
  // Only the right one can be an immediate.
  if (a.constant && !b.constant)
    return !CompareScalars(opcode == TENON_OP_LT ? TENON_OP_LE : TENON_OP_LT, b, a);
  if (opcode == TENON_OP_LT) return {a.reg(), b.reg(), IsSigned(a.type) ? kLess : kBelow};
  return {a.reg(), b.reg(), IsSigned(a.type) ? kNotGreater : kNotAbove};
}

Condition IsTrue(Builder& builder, const Value& boolean) {
  return {InForm(builder, boolean, 0).reg(), builder.IntegerConstant(0), kNotEqual};
}

void Branch(Builder& builder, const Condition& condition, int label) {
  builder.Append(Kind::kBranch, {Compare, 1}, {condition.left, condition.right}, 0, condition.test)
      .label = label;
}

Value BooleanOf(Builder& builder, const Condition& condition) {
  return ValueIn(TENON_TYPE_BOOL,
                 builder.Integer({SetIf, 1}, {condition.left, condition.right}, condition.test));
}

Value SelectScalars(Builder& builder, const Condition& condition, const Value& a, const Value& b) {
  return ValueIn(a.type,
                 builder.Update(b.reg(), 0, {MoveIf, 1}, {condition.left, condition.right, a.reg()},
                                condition.test));
}

Value Truncated(Builder& builder, int type, Reg reg) {
  Form form;
  if (SizeOf(type) == 1) {
    form = IsSigned(type) ? TENON_X86(o.x.movsx(o.Integer(0), o.Integer(1).cvt8()))
                          : TENON_X86(o.x.movzx(o.Word(0), o.Integer(1).cvt8()));
  } else if (SizeOf(type) == 2) {
    form = IsSigned(type) ? TENON_X86(o.x.movsx(o.Integer(0), o.Integer(1).cvt16()))
                          : TENON_X86(o.x.movzx(o.Word(0), o.Integer(1).cvt16()));
  } else if (SizeOf(type) == 4) {
    form = IsSigned(type) ? TENON_X86(o.x.movsxd(o.Integer(0), o.Word(1)))
                          : TENON_X86(o.x.mov(o.Word(0), o.Word(1)));
  }
  return ValueIn(type, form.encode != nullptr ? builder.Integer(form, reg) : reg);
}

Value ApplyToScalars(Builder& builder, int opcode, const Value& a, const Value& b) {
  const auto in_place = [&](const Form& form) { return builder.Update(a.reg(), 0, form, b.reg()); };
  switch (opcode) {
    case TENON_OP_ADD:
      return Truncated(builder, a.type, Sum(builder, a, b));
    case TENON_OP_SUB:
      return Truncated(builder, a.type, in_place(TENON_X86_IN_PLACE(sub)));
    case TENON_OP_MUL:
      return Truncated(builder, a.type, Product(builder, a, b));
    case TENON_OP_DIV:
    case TENON_OP_REM:
      return ValueIn(a.type, builder.Integer({Divide}, {a.reg(), b.reg()},
                                             (IsSigned(a.type) ? kIsSigned : 0) |
                                                 (opcode == TENON_OP_REM ? kWantsRemainder : 0)));
    case TENON_OP_MIN:
    case TENON_OP_MAX: {
      const int less = IsSigned(a.type) ? kLess : kBelow;
      return ValueIn(a.type, builder.Update(a.reg(), 0, {ReplaceIf}, b.reg(),
                                            opcode == TENON_OP_MAX ? less : less ^ 1));
    }
    case TENON_OP_AND:
      return ValueIn(a.type, in_place(TENON_X86_IN_PLACE(and_)));
    case TENON_OP_OR:
      return ValueIn(a.type, in_place(TENON_X86_IN_PLACE(or_)));
    case TENON_OP_XOR:
      return ValueIn(a.type, in_place(TENON_X86_IN_PLACE(xor_)));
    case TENON_OP_SHL:
      return Truncated(builder, a.type, Shifted(builder, /*is_left=*/true, a, b));
    case TENON_OP_SHR:
      return ValueIn(a.type, Shifted(builder, /*is_left=*/false, a, b));
    case TENON_OP_CLZ:
    case TENON_OP_POPCOUNT:
      return CountBits(builder, opcode, a);
    default:
      throw Declined{"an opcode that integers lack"};
  }
}

Value HighProductOfScalars(Builder& builder, const Value& a, const Value& b) {
  const Form form =
      TENON_X86(o.x.mov(rdx, o.Integer(2)); o.x.mulx(o.Integer(0), o.Integer(0), o.Integer(1)));
  return ValueIn(a.type, builder.Integer(form, {a.reg(), b.reg()}));
}

}  // namespace tenon::plugin::cpu::x86
