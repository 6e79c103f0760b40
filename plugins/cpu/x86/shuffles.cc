// Lanes of any type move as words of four bytes.
#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

// The words in 128 bits, which the quickest instructions do not leave.
constexpr int kGroup = 4;

using Wanted = llvm::ArrayRef<Word>;

template <typename Holds>
bool ForAll(Wanted words, const Holds& holds) {
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i].reg != kNone && !holds(i, words[i])) return false;
  }
  return true;
}

// Of a register that reaches all of the words, both where they are and where they go.
int BytesToReach(Wanted words) {
  int count = static_cast<int>(words.size());
  for (const Word word : words) count = std::max(count, word.number + 1);
  return Builder::RegisterBytes(4 * count);
}

// Two bits for each word of a group, if all groups keep their words and move them alike.
std::optional<int> PatternOfGroups(Wanted words) {
  std::array<int, kGroup> picks = {-1, -1, -1, -1};
  const bool has_one = ForAll(words, [&](int i, Word word) {
    int& pick = picks[i % kGroup];
    if (pick < 0) pick = word.number % kGroup;
    return word.number == i / kGroup * kGroup + pick;
  });
  int pattern = 0;
  for (int i = 0; i < kGroup; ++i) pattern |= std::max(picks[i], 0) << 2 * i;
  return has_one ? std::optional(pattern) : std::nullopt;
}

// Those of `second` count on from the others' last.
Reg Numbers(Builder& builder, Wanted words, int bytes, Reg second = kNone) {
  llvm::SmallVector<uint32_t, 16> numbers(bytes / 4);
  for (size_t i = 0; i < words.size(); ++i)
    numbers[i] = words[i].number + (second != kNone && words[i].reg == second ? bytes / 4 : 0);
  return builder.VectorConstant(numbers);
}

Reg Extract(Builder& builder, Reg source, int first, int bytes) {
  Form form = TENON_X86(o.x.vextractf128(o.Vector(0), o.Ymm(1), o.Byte()));
  if (builder.features.has_avx512) {
    form = bytes == 32 ? TENON_X86(o.x.vextractf64x4(o.Vector(0), o.Zmm(1), o.Byte()))
           : first < 8 ? TENON_X86(o.x.vextractf32x4(o.Vector(0), o.Ymm(1), o.Byte()))
                       : TENON_X86(o.x.vextractf32x4(o.Vector(0), o.Zmm(1), o.Byte()));
  }
  return builder.Vector(bytes, form, source, 4 * first / bytes);
}

Reg FromOne(Builder& builder, Wanted words, Reg source) {
  const auto lie_from = [&](int first) {
    return ForAll(words, [&](int i, Word word) { return word.number == first + i; });
  };
  if (lie_from(0)) return source;
  const int own_bytes = Builder::RegisterBytes(4 * static_cast<int>(words.size()));
  if (const int first = words[0].number; 4 * first % own_bytes == 0 && lie_from(first))
    return Extract(builder, source, first, own_bytes);
  const int bytes = BytesToReach(words);
  if (const std::optional<int> pattern = PatternOfGroups(words))
    return builder.Vector(bytes, TENON_X86_UNARY_WITH_BYTE(vpermilps), source, *pattern);
  const Form form = bytes == 64 ? TENON_X86(o.x.vpermps(o.Zmm(0), o.Zmm(1), o.Zmm(2)))
                                : TENON_X86(o.x.vpermps(o.Ymm(0), o.Ymm(1), o.Ymm(2)));
  return builder.Vector(bytes, form, {Numbers(builder, words, bytes), source});
}

Words OnlyOf(Wanted words, Reg a, Reg b = kNone) {
  Words own(words.begin(), words.end());
  std::ranges::replace_if(own, [&](Word word) { return word.reg != a && word.reg != b; }, Word());
  return own;
}

// The byte of vperm2f128, if each half is a half of a source.
std::optional<int> PatternOfHalves(Wanted words, Reg second) {
  std::array<int, 2> halves = {-1, -1};
  const bool has_one = ForAll(words, [&](int i, Word word) {
    const int half = word.number / kGroup + (word.reg == second ? 2 : 0);
    if (halves[i / kGroup] < 0) halves[i / kGroup] = half;
    return halves[i / kGroup] == half && word.number % kGroup == i % kGroup;
  });
  return has_one ? std::optional(std::max(halves[0], 0) | std::max(halves[1], 0) << 4)
                 : std::nullopt;
}

// The one group that takes its words from the start of `second`, if all other words stay.
std::optional<int> InsertedGroup(Wanted words, Reg second) {
  const int group =
      static_cast<int>(std::ranges::find(words, second, &Word::reg) - words.begin()) / kGroup;
  const bool is_inserted = ForAll(words, [&](int i, Word word) {
    return i / kGroup == group ? word.reg == second && word.number == i % kGroup
                               : word.reg != second && word.number == i;
  });
  return group > 0 && is_inserted ? std::optional(group) : std::nullopt;
}

Reg FromTwo(Builder& builder, Wanted words, Reg a, Reg b) {
  const int bytes = BytesToReach(words);
  const std::optional<int> pattern = PatternOfGroups(words);
  if (pattern &&
      ForAll(words, [&](int i, Word word) { return word.reg == (i % kGroup < 2 ? a : b); }))
    return builder.Vector(bytes, TENON_X86_BINARY_WITH_BYTE(vshufps), {a, b}, *pattern);
  if (const std::optional<int> group = InsertedGroup(words, b)) {
    const Form form =
        builder.features.has_avx512
            ? TENON_X86(o.x.vinsertf32x4(o.bytes == 64 ? o.Zmm(0) : o.Ymm(0),
                                         o.bytes == 64 ? o.Zmm(1) : o.Ymm(1), o.Vector(2, 16),
                                         o.Byte()))
            : TENON_X86(o.x.vinsertf128(o.Ymm(0), o.Ymm(1), o.Vector(2, 16), o.Byte()));
    return builder.Vector(bytes, form, {a, b}, *group);
  }
  int from_b = 0;
  for (size_t i = 0; i < words.size(); ++i) from_b |= (words[i].reg == b ? 1 : 0) << i;
  const bool stay = ForAll(words, [](int i, Word word) { return word.number == i; });
  if (builder.features.has_avx512) {
    return stay ? builder.Vector(bytes, TENON_X86_BLEND(vblendmps),
                                 {a, b, builder.MaskConstant(from_b)})
                : builder.Update(a, bytes, TENON_X86_BINARY(vpermt2ps),
                                 {Numbers(builder, words, bytes, b), b});
  }
  if (const std::optional<int> halves = PatternOfHalves(words, b); halves && !stay)
    return builder.Vector(32, TENON_X86(o.x.vperm2f128(o.Ymm(0), o.Ymm(1), o.Ymm(2), o.Byte())),
                          {a, b}, *halves);
  return builder.Vector(
      Builder::RegisterBytes(4 * static_cast<int>(words.size())),
      TENON_X86_BINARY_WITH_BYTE(vblendps),
      {FromOne(builder, OnlyOf(words, a), a), FromOne(builder, OnlyOf(words, b), b)}, from_b);
}

}  // namespace

void AppendWords(Reg reg, int count, Words& words) {
  for (int number = 0; number < count; ++number) words.push_back({reg, number});
}

Words WordsOf(Builder& builder, const Value& value) {
  Words words;
  if (value.is_integer_register()) {
    AppendWords(ToLane(builder, value), SizeOf(value.type) == 8 ? 2 : 1, words);
    return words;
  }
  for (int part = 0; part < std::ssize(value.parts); ++part)
    AppendWords(value.parts[part], builder.LanesInPart(value, part) * value.lane_bytes / 4, words);
  return words;
}

// The first two sources are merged until one is left.
Reg Assemble(Builder& builder, llvm::ArrayRef<Word> wanted) {
  Words words(wanted.begin(), wanted.end());
  while (true) {
    const Reg first = words[0].reg;
    const Word* other = std::ranges::find_if(words, [&](Word word) { return word.reg != first; });
    if (other == words.end()) return FromOne(builder, words, first);
    const Words pair = OnlyOf(words, first, other->reg);
    const Reg merged = FromTwo(builder, pair, first, other->reg);
    for (int i = 0; i < std::ssize(words); ++i) {
      if (pair[i].reg != kNone) words[i] = {merged, i};
    }
  }
}

Value FromWords(Builder& builder, Value blank, llvm::ArrayRef<Word> words) {
  if (blank.is_integer_register()) return FromLane(builder, blank.type, Assemble(builder, words));
  const size_t per_part = builder.vector_bytes() / 4;
  return builder.Fill(std::move(blank), [&](int part, int) {
    return Assemble(builder, words.drop_front(part * per_part).take_front(per_part));
  });
}

Value Shuffle(Builder& builder, const Value& a, const Value& b, llvm::ArrayRef<int32_t> picks) {
  if (a.type == TENON_TYPE_BOOL) return ShuffleBooleans(builder, a, b, picks);
  Words all = WordsOf(builder, a);
  all.append(WordsOf(builder, b));
  const size_t per_lane = SizeOf(a.type) == 8 ? 2 : 1;
  Words words;
  for (const int32_t pick : picks)
    words.append(all.begin() + pick * per_lane, all.begin() + (pick + 1) * per_lane);
  return FromWords(builder, Builder::Blank(a.type, static_cast<int>(picks.size())), words);
}

Value Splat(Builder& builder, const Value& scalar, int lanes) {
  if (scalar.constant) return builder.Constant(scalar.type, lanes, *scalar.constant);
  Value vector = Builder::Blank(scalar.type, lanes);
  if (scalar.type == TENON_TYPE_BOOL)
    vector.splat = InForm(builder, InForm(builder, scalar, 0), 4).splat;
  Reg reg = scalar.type == TENON_TYPE_BOOL ? vector.splat : scalar.splat;
  if (reg == kNone) {
    const Form form = vector.lane_bytes == 4
                          ? TENON_X86(o.x.vpbroadcastd(o.Vector(0), o.Vector(1, 16)))
                          : TENON_X86(o.x.vpbroadcastq(o.Vector(0), o.Vector(1, 16)));
    reg = builder.Vector(builder.BytesOfPart(vector, 0), form,
                         scalar.is_integer_register() ? ToLane(builder, scalar) : scalar.reg());
  }
  vector.parts.assign(builder.PartCount(vector), reg);
  return vector;
}

Reg ToLane(Builder& builder, const Value& scalar) {
  return builder.Vector(16, TENON_X86(o.x.vmovq(o.Vector(0), o.Integer(1))), scalar.reg());
}

Value FromLane(Builder& builder, int type, Reg vector) {
  if (SizeOf(type) == 8)
    return {type, 1, 0, {builder.Integer(TENON_X86(o.x.vmovq(o.Integer(0), o.Vector(1))), vector)}};
  const Reg word = builder.Integer(TENON_X86(o.x.vmovd(o.Word(0), o.Vector(1))), vector);
  return IsSigned(type) ? Truncated(builder, type, word) : Value{type, 1, 0, {word}};
}

}  // namespace tenon::plugin::cpu::x86
