#include <utility>

#include "cpu/x86/operations.h"

namespace tenon::plugin::cpu::x86 {
namespace {

using namespace Xbyak::util;

// Up to this stride, loading the gaps too and shuffling them away beats loading lane by lane.
constexpr int kMaxInterleavedStride = 4;

#define TENON_X86_LOAD(name) TENON_X86(o.x.name(o.Vector(0), o.Memory()))
#define TENON_X86_STORE(name) TENON_X86(o.x.name(o.Memory(), o.Vector(1)))

int WordsOfLane(int type) { return SizeOf(type) == 8 ? 2 : 1; }

int64_t Distance(int lanes, int64_t stride, int type) {
  if (stride < INT32_MIN || stride > INT32_MAX) throw Declined{"an offset of over 2 GiB"};
  return lanes * stride * SizeOf(type);
}

Reg LoadScalar(Builder& builder, int type, const Address& address) {
  Form form = TENON_X86(o.x.mov(o.Integer(0), o.Memory()));
  if (SizeOf(type) == 1) {
    form = IsSigned(type) ? TENON_X86(o.x.movsx(o.Integer(0), byte[o.address]))
                          : TENON_X86(o.x.movzx(o.Word(0), byte[o.address]));
  } else if (SizeOf(type) == 2) {
    form = IsSigned(type) ? TENON_X86(o.x.movsx(o.Integer(0), word[o.address]))
                          : TENON_X86(o.x.movzx(o.Word(0), word[o.address]));
  } else if (SizeOf(type) == 4) {
    form = IsSigned(type) ? TENON_X86(o.x.movsxd(o.Integer(0), dword[o.address]))
                          : TENON_X86(o.x.mov(o.Word(0), o.Memory()));
  }
  return builder.Load(Bank::kInteger, 0, form, address);
}

void StoreScalar(Builder& builder, int type, Reg reg, const Address& address) {
  const Register& info = builder.function().registers[reg];
  if (info.IsImmediate() && SizeOf(type) == 8) {
    builder
        .Append(Kind::kEffect, TENON_X86(o.x.mov(qword[o.address], o.immediate)), {}, 0, info.value)
        .address = address;
    return;
  }
  builder.Store(SizeOf(type), TENON_X86(o.x.mov(o.Memory(), o.Integer(1).changeBit(8 * o.bytes))),
                address, reg);
}

// So many bytes, a power of two from 4 on.
Reg LoadBytes(Builder& builder, int bytes, const Address& address) {
  const Form form = bytes == 4   ? TENON_X86_LOAD(vmovss)
                    : bytes == 8 ? TENON_X86_LOAD(vmovsd)
                                 : TENON_X86_LOAD(vmovups);
  return builder.Load(Bank::kVector, Builder::RegisterBytes(bytes), form, address);
}

void StoreBytes(Builder& builder, int bytes, Reg reg, const Address& address) {
  const Form form = bytes == 4   ? TENON_X86_STORE(vmovss)
                    : bytes == 8 ? TENON_X86_STORE(vmovsd)
                                 : TENON_X86_STORE(vmovups);
  builder.Store(Builder::RegisterBytes(bytes), form, address, reg);
}

// How many of the lanes that are left one instruction can move.
int LanesOfPiece(const Builder& builder, int type, int left) {
  const int lanes = std::min<int>(static_cast<int>(std::bit_floor<unsigned>(left)),
                                  builder.vector_bytes() / 4 / WordsOfLane(type));
  return SizeOf(type) < 4 && lanes < 4 ? 1 : lanes;
}

Reg LoadPiece(Builder& builder, int type, int lanes, const Address& address) {
  if (SizeOf(type) >= 4) return LoadBytes(builder, lanes * SizeOf(type), address);
  if (lanes == 1) return ToLane(builder, {type, 1, 0, {LoadScalar(builder, type, address)}});
  const Form of_bytes = IsSigned(type) ? TENON_X86_LOAD(vpmovsxbd) : TENON_X86_LOAD(vpmovzxbd);
  const Form of_pairs = IsSigned(type) ? TENON_X86_LOAD(vpmovsxwd) : TENON_X86_LOAD(vpmovzxwd);
  return builder.Load(Bank::kVector, 4 * lanes, SizeOf(type) == 1 ? of_bytes : of_pairs, address);
}

Words LoadContiguous(Builder& builder, int type, int lanes, const Address& address) {
  Words words;
  for (int first = 0, count = 0; first < lanes; first += count) {
    count = LanesOfPiece(builder, type, lanes - first);
    AppendWords(LoadPiece(builder, type, count, Moved(address, int64_t{first} * SizeOf(type))),
                count * WordsOfLane(type), words);
  }
  return words;
}

// Covers the span with whole pieces, of which the last steps back.
Words LoadInterleaved(Builder& builder, int type, int lanes, const Address& address, int stride) {
  const int span = (lanes - 1) * std::abs(stride) + 1;
  const int lowest = std::min(0, (lanes - 1) * stride);
  const int piece = LanesOfPiece(builder, type, span);
  const int per_lane = WordsOfLane(type);
  Regs pieces((span - 1) / piece + 1, kNone);
  Words words;
  for (int lane = 0; lane < lanes; ++lane) {
    const int element = lane * stride - lowest;
    const int start = std::min(element / piece * piece, span - piece);
    Reg& reg = pieces[element / piece];
    if (reg == kNone)
      reg = LoadPiece(builder, type, piece, Moved(address, int64_t{lowest + start} * SizeOf(type)));
    for (int i = 0; i < per_lane; ++i) words.push_back({reg, (element - start) * per_lane + i});
  }
  return words;
}

// Hardware gathers are slower than this on many processors.
template <typename AddressOf>
Words LoadLanes(Builder& builder, int type, int lanes, const AddressOf& address_of) {
  const int per_group = 4 / WordsOfLane(type);
  Words words;
  for (int first = 0; first < lanes; first += per_group) {
    const int count = std::min(per_group, lanes - first);
    Reg group = LoadPiece(builder, type, 1, address_of(first));
    for (int i = 1; i < count; ++i) {
      const Address address = address_of(first + i);
      if (SizeOf(type) < 4) {
        group = builder.Vector(
            16, TENON_X86(o.x.vpinsrd(o.Vector(0), o.Vector(1), o.Word(2), o.Byte())),
            {group, LoadScalar(builder, type, address)}, i);
        continue;
      }
      const Form form =
          SizeOf(type) == 4
              ? TENON_X86(o.x.vinsertps(o.Vector(0), o.Vector(1), o.Memory(), o.Byte() << 4))
              : TENON_X86(o.x.vmovhps(o.Vector(0), o.Vector(1), o.Memory()));
      group = builder.Load(Bank::kVector, 16, form, address, group, i);
    }
    AppendWords(group, count * WordsOfLane(type), words);
  }
  return words;
}

void StoreContiguous(Builder& builder, int type, llvm::ArrayRef<Word> words,
                     const Address& address) {
  const int size = SizeOf(type);
  const size_t per_lane = WordsOfLane(type);
  const int lanes = static_cast<int>(words.size() / per_lane);
  for (int first = 0, count = 0; first < lanes; first += count) {
    count = LanesOfPiece(builder, type, lanes - first);
    const Reg piece = Assemble(builder, words.slice(first * per_lane, count * per_lane));
    const Address place = Moved(address, int64_t{first} * size);
    if (count * size < 4) {
      StoreScalar(builder, type, FromLane(builder, TENON_TYPE_U32, piece).reg(), place);
    } else {
      StoreBytes(builder, count * size, size < 4 ? Packed(builder, piece, count, type) : piece,
                 place);
    }
  }
}

// Takes single lanes out of a value's registers, which is quicker than through memory. Neighbours
// share the work of reaching their group of 128 bits.
class LanePicker {
 public:
  LanePicker(Builder& builder, const Value& value)
      : builder_(builder), words_(WordsOf(builder, value)), per_lane_(value.lane_bytes / 4) {}

  Reg SignExtended(int lane) {
    const Form of_words = {[](Operands& o) {
      o.x.vpextrd(o.Word(0), o.Vector(1, 16), o.Byte());
      o.x.movsxd(o.Integer(0), o.Word(0));
    }};
    const Form of_pairs = TENON_X86(o.x.vpextrq(o.Integer(0), o.Vector(1, 16), o.Byte()));
    return builder_.Integer(per_lane_ == 1 ? of_words : of_pairs, GroupOf(lane), PlaceOf(lane));
  }

  // For lanes of 4 or 8 bytes.
  void Store(int lane, const Address& address) {
    const Reg group = GroupOf(lane);
    if (PlaceOf(lane) == 0) return StoreBytes(builder_, 4 * per_lane_, group, address);
    const Form form = per_lane_ == 1 ? TENON_X86(o.x.vextractps(o.Memory(), o.Vector(1), o.Byte()))
                                     : TENON_X86_STORE(vmovhps);
    builder_.Append(Kind::kEffect, form, group, 16, PlaceOf(lane)).address = address;
  }

 private:
  int PlaceOf(int lane) const { return lane % (4 / per_lane_); }

  Reg GroupOf(int lane) {
    const int first = (lane - PlaceOf(lane)) * per_lane_;
    if (std::exchange(first_word_, first) != first)
      group_ = Assemble(builder_, llvm::ArrayRef(words_).drop_front(first).take_front(4));
    return group_;
  }

  Builder& builder_;
  const Words words_;
  const int per_lane_;
  int first_word_ = -1;  // Of the group that was asked for last.
  Reg group_ = kNone;
};

bool FillsParts(const Builder& builder, const Value& value) {
  return value.lanes % builder.LanesOfPart(value) == 0;
}

// The first lanes of a mask, without those that lie past its value's end.
Reg FirstOfMask(Builder& builder, Reg mask, int lanes, int lane_bytes) {
  if (lanes * lane_bytes == Builder::RegisterBytes(lanes * lane_bytes)) return mask;
  const Reg first =
      builder.features.has_avx512
          ? builder.MaskConstant((1 << lanes) - 1)
          : builder.VectorConstant(llvm::SmallVector<uint32_t, 8>(lanes * lane_bytes / 4, ~0U));
  return ApplyToBooleans(builder, TENON_OP_AND, {TENON_TYPE_BOOL, lanes, lane_bytes, {mask}},
                         {TENON_TYPE_BOOL, lanes, lane_bytes, {first}})
      .reg();
}

// A lane that is masked off reads a zero in the frame, which needs no branch.
template <typename AddressOf>
Value LoadMaskedLanes(Builder& builder, int type, const Value& mask, const AddressOf& address_of) {
  const auto as_scalar = [](Reg reg) { return Value{TENON_TYPE_I64, 1, 0, {reg}}; };
  const Address zero = InFrame(frame::kZero);
  StoreScalar(builder, TENON_TYPE_I64, builder.IntegerConstant(0), zero);
  const Value nowhere = as_scalar(AddressIn(builder, zero));
  Store(builder, Convert(builder, mask, TENON_TYPE_U32), InFrame(frame::kSpareMask));
  const auto place_of = [&](int lane) {
    const Reg is_wanted =
        LoadScalar(builder, TENON_TYPE_U32, InFrame(frame::kSpareMask + 4 * lane));
    return Address{SelectScalars(builder, {is_wanted, builder.IntegerConstant(0), kEqual}, nowhere,
                                 as_scalar(AddressIn(builder, address_of(lane))))
                       .reg()};
  };
  return FromWords(builder, Builder::Blank(type, mask.lanes),
                   LoadLanes(builder, type, mask.lanes, place_of));
}

// Loads the whole span, under a mask that leaves out the gaps too.
Value LoadMaskedWithGaps(Builder& builder, int type, const Address& address, int stride,
                         const Value& mask) {
  llvm::SmallVector<int32_t, TENON_MAX_LANES> spread((mask.lanes - 1) * stride + 1, mask.lanes);
  llvm::SmallVector<int32_t, TENON_MAX_LANES> picks;
  for (int lane = 0; lane < mask.lanes; ++lane) spread[picks.emplace_back(lane * stride)] = lane;
  const Value span = LoadMasked(builder, type, address, 1,
                                Shuffle(builder, mask, builder.ConstantLike(mask, 0), spread));
  return Shuffle(builder, span, span, picks);
}

bool HasMaskedLoad(const Builder& builder, int type) {
  return builder.features.has_avx512 || SizeOf(type) >= 4;
}

#define TENON_X86_MASKED_LOAD(name) TENON_X86(o.x.name(o.Vector(0) | o.Mask(1) | T_z, o.Memory()))

Form MaskedLoadOf(const Builder& builder, int type) {
  if (!builder.features.has_avx512)
    return TENON_X86(o.x.vmaskmovps(o.Vector(0), o.Vector(1), o.Memory()));
  if (SizeOf(type) == 1)
    return IsSigned(type) ? TENON_X86_MASKED_LOAD(vpmovsxbd) : TENON_X86_MASKED_LOAD(vpmovzxbd);
  if (SizeOf(type) == 2)
    return IsSigned(type) ? TENON_X86_MASKED_LOAD(vpmovsxwd) : TENON_X86_MASKED_LOAD(vpmovzxwd);
  return SizeOf(type) == 4 ? TENON_X86_MASKED_LOAD(vmovups) : TENON_X86_MASKED_LOAD(vmovupd);
}

}  // namespace

Address Moved(Address address, int64_t bytes) {
  if (__builtin_add_overflow(address.offset, bytes, &address.offset))
    throw Declined{"an offset of over 2 GiB"};
  return address;
}

Reg AddressIn(Builder& builder, const Address& address) {
  if (address.base != kStackPointer && address.index == kNone && address.offset == 0)
    return address.base;
  return builder.Load(Bank::kInteger, 0, TENON_X86(o.x.lea(o.Integer(0), o.Memory())), address);
}

Value Load(Builder& builder, int type, int lanes, const Address& address, int64_t stride) {
  Value value = Builder::Blank(type, lanes);
  if (value.is_integer_register()) return {type, 1, 0, {LoadScalar(builder, type, address)}};
  if (lanes > 1 && stride != 1) {
    const auto address_of = [&](int lane) { return Moved(address, Distance(lane, stride, type)); };
    return FromWords(builder, value,
                     std::abs(stride) <= kMaxInterleavedStride
                         ? LoadInterleaved(builder, type, lanes, address, static_cast<int>(stride))
                         : LoadLanes(builder, type, lanes, address_of));
  }
  value = FromWords(builder, value, LoadContiguous(builder, type, lanes, address));
  const int packed_bytes = builder.vector_bytes() / 2;
  for (int part = 0;
       SizeOf(type) == 2 && FillsParts(builder, value) && part < builder.PartCount(value); ++part)
    value.packed.push_back(
        LoadBytes(builder, packed_bytes, Moved(address, int64_t{part} * packed_bytes)));
  return value;
}

Value LoadMasked(Builder& builder, int type, const Address& address, int64_t stride,
                 const Value& mask) {
  if (mask.lanes == 1) throw Declined{"a masked load of one lane"};
  if (stride > 1 && stride <= kMaxInterleavedStride && mask.lanes * stride <= TENON_MAX_LANES &&
      HasMaskedLoad(builder, type))
    return LoadMaskedWithGaps(builder, type, address, static_cast<int>(stride), mask);
  if (stride != 1 || !HasMaskedLoad(builder, type)) {
    return LoadMaskedLanes(builder, type, mask,
                           [&](int lane) { return Moved(address, Distance(lane, stride, type)); });
  }
  const Value blank = Builder::Blank(type, mask.lanes);
  const Value masks = InForm(builder, mask, blank.lane_bytes);
  const Form form = MaskedLoadOf(builder, type);
  return builder.Fill(blank, [&](int part, int bytes) {
    const Reg own =
        FirstOfMask(builder, masks.parts[part], builder.LanesInPart(blank, part), blank.lane_bytes);
    return builder.Load(Bank::kVector, bytes, form,
                        Moved(address, int64_t{part} * builder.LanesOfPart(blank) * SizeOf(type)),
                        own);
  });
}

Value Gather(Builder& builder, int type, const Address& address, const Value& offsets,
             const Value* mask) {
  if (offsets.lanes == 1) throw Declined{"a gather of one lane"};
  const Reg base = AddressIn(builder, address);
  LanePicker picker(builder, offsets);
  const auto address_of = [&](int lane) {
    return Address{base, picker.SignExtended(lane), SizeOf(type)};
  };
  if (mask != nullptr) return LoadMaskedLanes(builder, type, *mask, address_of);
  return FromWords(builder, Builder::Blank(type, offsets.lanes),
                   LoadLanes(builder, type, offsets.lanes, address_of));
}

Value GatherFixed(Builder& builder, int type, const Address& address,
                  llvm::ArrayRef<int32_t> offsets) {
  const int lanes = static_cast<int>(offsets.size());
  const auto address_of = [&](int lane) {
    return Moved(address, Distance(1, offsets[lane], type));
  };
  return FromWords(builder, Builder::Blank(type, lanes),
                   LoadLanes(builder, type, lanes, address_of));
}

Reg LoadSplat(Builder& builder, int type, const Address& address) {
  return builder.Load(
      Bank::kVector, builder.vector_bytes(),
      SizeOf(type) == 4 ? TENON_X86_LOAD(vbroadcastss) : TENON_X86_LOAD(vpbroadcastq), address);
}

void Store(Builder& builder, const Value& value, const Address& address, int64_t stride) {
  const int type = value.type;
  if (value.is_integer_register()) return StoreScalar(builder, type, value.reg(), address);
  if (stride == 1 && !value.packed.empty() && FillsParts(builder, value)) {
    const int packed_bytes = builder.vector_bytes() / 2;
    for (int part = 0; part < std::ssize(value.packed); ++part)
      StoreBytes(builder, packed_bytes, value.packed[part],
                 Moved(address, int64_t{part} * packed_bytes));
    return;
  }
  if (stride == 1 || value.lanes == 1)
    return StoreContiguous(builder, type, WordsOf(builder, value), address);
  if (stride == -1) {
    llvm::SmallVector<int32_t, TENON_MAX_LANES> reversed;
    for (int lane = value.lanes; lane-- > 0;) reversed.push_back(lane);
    return Store(builder, Shuffle(builder, value, value, reversed),
                 Moved(address, int64_t{1 - value.lanes} * SizeOf(type)));
  }
  LanePicker picker(builder, value);
  for (int lane = 0; lane < value.lanes; ++lane) {
    const Address place = Moved(address, Distance(lane, stride, type));
    if (SizeOf(type) >= 4) {
      picker.Store(lane, place);
    } else {
      StoreScalar(builder, type, picker.SignExtended(lane), place);
    }
  }
}

void Prefetch(Builder& builder, const Address& address) {
  builder.Store(0, TENON_X86(o.x.prefetcht0(o.Memory())), address, {});
}

}  // namespace tenon::plugin::cpu::x86
