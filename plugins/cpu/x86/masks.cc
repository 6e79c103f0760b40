#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

#define TENON_X86_COMPARE(name) \
  Form{[](Operands& o) { o.x.name(o.Mask(0), o.Vector(1), o.VectorOrMemory(2), o.Byte()); }, 1}
#define TENON_X86_ON_MASKS(name) TENON_X86(o.x.name(o.Mask(0), o.Mask(1), o.Mask(2)))

Value BlankMask(int lanes, int lane_bytes) { return {TENON_TYPE_BOOL, lanes, lane_bytes}; }

Reg MaskOf(Builder& builder, const Form& form, llvm::ArrayRef<Reg> sources, int64_t immediate = 0) {
  return builder.Make(Bank::kMask, 16, form, sources, immediate);
}

Reg LaterBits(Builder& builder, Reg mask, int first) {
  return first == 0 ? mask
                    : MaskOf(builder, TENON_X86(o.x.kshiftrw(o.Mask(0), o.Mask(1), o.Byte())), mask,
                             first);
}

Value FirstLaneOf(Builder& builder, Reg mask) {
  const Form form = builder.features.has_avx512
                        ? TENON_X86(o.x.kmovw(o.Word(0), o.Mask(1)); o.x.and_(o.Word(0), 1))
                        : TENON_X86(o.x.vmovd(o.Word(0), o.Vector(1)); o.x.and_(o.Word(0), 1));
  return {TENON_TYPE_BOOL, 1, 0, {builder.Integer(form, mask)}};
}

Reg InEveryLane(Builder& builder, const Value& scalar) {
  if (scalar.constant) return builder.Constant(TENON_TYPE_BOOL, 2, *scalar.constant).splat;
  const Reg ones = builder.Update(scalar.reg(), 0, TENON_X86(o.x.neg(o.Integer(0))), {});
  if (builder.features.has_avx512)
    return MaskOf(builder, TENON_X86(o.x.kmovw(o.Mask(0), o.Word(1))), ones);
  return Splat(builder, {TENON_TYPE_I32, 1, 0, {ones}}, builder.vector_bytes() / 4).reg();
}

Value WithOtherLanes(Builder& builder, const Value& mask, int lane_bytes) {
  const Value blank = BlankMask(mask.lanes, lane_bytes);
  if (builder.features.has_avx512) {
    return builder.Fill(blank, [&](int part, int) {
      if (lane_bytes == 8) return LaterBits(builder, mask.parts[part / 2], part % 2 * 8);
      const auto halves = llvm::ArrayRef(mask.parts).drop_front(2 * static_cast<size_t>(part));
      return halves.size() == 1
                 ? halves[0]
                 : MaskOf(builder, TENON_X86_ON_MASKS(kunpckbw), {halves[1], halves[0]});
    });
  }
  const Words old = WordsOf(builder, mask);
  Words words;
  for (int lane = 0; lane < mask.lanes; ++lane)
    words.append(lane_bytes / 4, old[lane * mask.lane_bytes / 4]);
  return FromWords(builder, blank, words);
}

// AVX2 compares only signed integers, and only for equal and greater.
Value CompareIntegersInLanes(Builder& builder, int opcode, const Value& a, const Value& b) {
  if (opcode == TENON_OP_NE || opcode == TENON_OP_LE) {
    const Value opposite =
        CompareIntegersInLanes(builder, opcode == TENON_OP_NE ? TENON_OP_EQ : TENON_OP_LT, b, a);
    return ApplyToBooleans(builder, TENON_OP_XOR, opposite,
                           builder.Constant(TENON_TYPE_BOOL, a.lanes, 1));
  }
  const auto as_signed = [&](const Value& x) {
    const bool is_so = opcode == TENON_OP_EQ || IsSigned(x.type) || SizeOf(x.type) < 4;
    const uint64_t sign = uint64_t{1} << (8 * x.lane_bytes - 1);
    if (is_so) return x;
    return x.constant ? builder.ConstantLike(x, *x.constant ^ sign)
                      : Apply(builder, TENON_OP_XOR, x, builder.ConstantLike(x, sign));
  };
  const Value left = as_signed(a);
  const Value right = as_signed(b);
  const Form equal = a.lane_bytes == 4 ? TENON_X86_BINARY(vpcmpeqd) : TENON_X86_BINARY(vpcmpeqq);
  const Form greater = a.lane_bytes == 4 ? TENON_X86_BINARY(vpcmpgtd) : TENON_X86_BINARY(vpcmpgtq);
  Value mask = builder.Map(opcode == TENON_OP_EQ ? equal : greater, {&right, &left});
  mask.type = TENON_TYPE_BOOL;
  return mask;
}

Form ComparisonInMask(const Value& a) {
  const bool is_wide = a.lane_bytes == 8;
  if (IsFloat(a.type)) return is_wide ? TENON_X86_COMPARE(vcmppd) : TENON_X86_COMPARE(vcmpps);
  if (IsSigned(a.type)) return is_wide ? TENON_X86_COMPARE(vpcmpq) : TENON_X86_COMPARE(vpcmpd);
  return is_wide ? TENON_X86_COMPARE(vpcmpuq) : TENON_X86_COMPARE(vpcmpud);
}

Value SelectBooleans(Builder& builder, const Value& condition, const Value& a, const Value& b) {
  const Value changes = ApplyToBooleans(builder, TENON_OP_AND, condition,
                                        ApplyToBooleans(builder, TENON_OP_XOR, a, b));
  return ApplyToBooleans(builder, TENON_OP_XOR, b, changes);
}

// Whether the picks are neighbours within one part.
bool IsRun(llvm::ArrayRef<int32_t> picks, int lanes_of_part) {
  const auto breaks_off = [](int32_t pick, int32_t next) { return next != pick + 1; };
  return std::ranges::adjacent_find(picks, breaks_off) == picks.end() &&
         picks.front() / lanes_of_part == picks.back() / lanes_of_part;
}

}  // namespace

Value InForm(Builder& builder, const Value& boolean, int lane_bytes) {
  if (boolean.lane_bytes == lane_bytes) return boolean;
  if (lane_bytes == 0) return FirstLaneOf(builder, boolean.reg());
  Value uniform = BlankMask(boolean.lanes, lane_bytes);
  uniform.splat = boolean.is_integer_register() ? InEveryLane(builder, boolean) : boolean.splat;
  if (uniform.splat == kNone) return WithOtherLanes(builder, boolean, lane_bytes);
  uniform.parts.assign(builder.PartCount(uniform), uniform.splat);
  return uniform;
}

Value CompareVectors(Builder& builder, int opcode, const Value& a, const Value& b) {
  const int predicate = opcode == TENON_OP_EQ   ? 0
                        : opcode == TENON_OP_LT ? 1
                        : opcode == TENON_OP_LE ? 2
                                                : 4;
  const bool has_masks = builder.features.has_avx512;
  if (!has_masks && !IsFloat(a.type)) return CompareIntegersInLanes(builder, opcode, a, b);
  const Form in_lanes =
      a.lane_bytes == 4 ? TENON_X86_BINARY_WITH_BYTE(vcmpps) : TENON_X86_BINARY_WITH_BYTE(vcmppd);
  return builder.Fill(BlankMask(a.lanes, a.lane_bytes), [&](int part, int bytes) {
    return builder.Make(has_masks ? Bank::kMask : Bank::kVector, bytes,
                        has_masks ? ComparisonInMask(a) : in_lanes, {a.parts[part], b.parts[part]},
                        predicate);
  });
}

Value ApplyToBooleans(Builder& builder, int opcode, const Value& a, const Value& b) {
  if (opcode < TENON_OP_AND || opcode > TENON_OP_XOR) throw Declined{"arithmetic on BOOLs"};
  // The one that is harder to change keeps its form.
  const auto adapts = [](const Value& x) { return x.constant || x.splat != kNone; };
  const int lane_bytes = adapts(a)   ? b.lane_bytes
                         : adapts(b) ? a.lane_bytes
                                     : std::min(a.lane_bytes, b.lane_bytes);
  Value left = InForm(builder, a, lane_bytes);
  const Value right = InForm(builder, b, lane_bytes);
  if (lane_bytes == 0) return ApplyToScalars(builder, opcode, left, right);
  if (!builder.features.has_avx512) return ApplyToVectors(builder, opcode, left, right);
  const Form form = opcode == TENON_OP_AND  ? TENON_X86_ON_MASKS(kandw)
                    : opcode == TENON_OP_OR ? TENON_X86_ON_MASKS(korw)
                                            : TENON_X86_ON_MASKS(kxorw);
  return builder.Fill(BlankMask(a.lanes, lane_bytes), [&](int part, int) {
    return MaskOf(builder, form, {left.parts[part], right.parts[part]});
  });
}

Value Select(Builder& builder, const Value& condition, const Value& a, const Value& b) {
  if (a.type == TENON_TYPE_BOOL) return SelectBooleans(builder, condition, a, b);
  if (a.is_integer_register()) return SelectScalars(builder, IsTrue(builder, condition), a, b);
  const Value mask = InForm(builder, condition, a.lane_bytes);
  if (builder.features.has_avx512) {
    return builder.Map(a.lane_bytes == 4 ? TENON_X86_BLEND(vblendmps) : TENON_X86_BLEND(vblendmpd),
                       {&b, &a, &mask});
  }
  if (b.constant == 0) return builder.Map(TENON_X86_BINARY(vandps), {&a, &mask});
  return builder.Map({[](Operands& o) {
                        o.x.vblendvps(o.Vector(0), o.Vector(1), o.VectorOrMemory(2), o.Vector(3));
                      },
                      1},
                     {&b, &a, &mask});
}

Value ShuffleBooleans(Builder& builder, const Value& a, const Value& b,
                      llvm::ArrayRef<int32_t> picks) {
  const int lanes = static_cast<int>(picks.size());
  const bool has_masks = builder.features.has_avx512;
  const int lane_bytes = std::max(a.lane_bytes, 4);
  const int per_part = builder.vector_bytes() / lane_bytes;
  if (has_masks && picks.back() < a.lanes && IsRun(picks, per_part)) {
    Value run = BlankMask(lanes, lane_bytes);
    run.parts = {LaterBits(builder, InForm(builder, a, lane_bytes).parts[picks[0] / per_part],
                           picks[0] % per_part)};
    return run;
  }
  const auto in_lanes = [&](const Value& boolean) {
    const Value mask = InForm(builder, boolean, 4);
    return has_masks ? builder.Map(TENON_X86(o.x.vpmovm2d(o.Vector(0), o.Mask(1))), {&mask}) : mask;
  };
  Words all = WordsOf(builder, in_lanes(a));
  all.append(WordsOf(builder, in_lanes(b)));
  Words words;
  for (const int32_t pick : picks) words.push_back(all[pick]);
  Value picked = FromWords(builder, BlankMask(lanes, 4), words);
  if (!has_masks) return picked;
  return builder.Fill(BlankMask(lanes, 4), [&](int part, int bytes) {
    return builder.Make(Bank::kMask, bytes, TENON_X86(o.x.vpmovd2m(o.Mask(0), o.Vector(1))),
                        picked.parts[part]);
  });
}

}  // namespace tenon::plugin::cpu::x86
