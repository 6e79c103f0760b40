#include "ffi_frame.h"

#include <algorithm>

#include "error.h"
#include "shape.h"
#include "views.h"

namespace tenon::pjrt::ffi {
namespace {

// Indexed by the FFI's number for the type. The gaps are types that one side lacks.
// clang-format off
constexpr TenonType kTypes[] = {
    TENON_TYPE_INVALID, TENON_TYPE_BOOL, TENON_TYPE_I8, TENON_TYPE_I16, TENON_TYPE_I32,
    TENON_TYPE_I64, TENON_TYPE_U8, TENON_TYPE_U16, TENON_TYPE_U32, TENON_TYPE_U64,
    TENON_TYPE_F16, TENON_TYPE_F32, TENON_TYPE_F64, TENON_TYPE_INVALID, TENON_TYPE_INVALID,
    TENON_TYPE_C64, TENON_TYPE_BF16, TENON_TYPE_TOKEN, TENON_TYPE_C128, TENON_TYPE_F8E5M2,
    TENON_TYPE_F8E4M3FN, TENON_TYPE_I4, TENON_TYPE_U4, TENON_TYPE_F8E4M3B11FNUZ,
    TENON_TYPE_F8E5M2FNUZ, TENON_TYPE_F8E4M3FNUZ, TENON_TYPE_I2, TENON_TYPE_U2, TENON_TYPE_F8E4M3,
    TENON_TYPE_F8E3M4, TENON_TYPE_INVALID, TENON_TYPE_INVALID, TENON_TYPE_F4E2M1FN,
    TENON_TYPE_F8E8M0FNU, TENON_TYPE_INVALID, TENON_TYPE_INVALID, TENON_TYPE_INVALID,
    TENON_TYPE_F8E5M3FNU,
};
// clang-format on

int32_t ToFfiType(int32_t type) { return NumberIn(kTypes, type, "an FFI handler"); }

// 0 if XLA does not pack the type.
int PackedBits(int32_t type) {
  if (type == TENON_TYPE_I2 || type == TENON_TYPE_U2) return 2;
  return type == TENON_TYPE_I4 || type == TENON_TYPE_U4 || type == TENON_TYPE_F4E2M1FN ? 4 : 0;
}

// The first element is in a byte's low bits.
void Pack(std::span<const uint8_t> elements, int bits, uint8_t* zeros) {
  for (size_t i = 0; i < elements.size(); ++i)
    zeros[i * bits / 8] |= (elements[i] & ((1 << bits) - 1)) << (i * bits % 8);
}

void Unpack(const uint8_t* packed, int bits, std::span<uint8_t> elements) {
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
}

}  // namespace

Attributes::Attributes(const TenonConfigValue& dictionary) {
  for (const TenonConfigValue& attribute : ItemsOf(dictionary)) Add(attribute);
  view_ = {.count = std::ssize(kinds_),
           .kinds = kinds_.data(),
           .names = names_.data(),
           .values = values_.data()};
}

void Attributes::Add(const TenonConfigValue& attribute) {
  Entry& entry = entries_.emplace_back(ListOf(std::string_view(attribute.name)));
  const auto add = [&](Dictionary::Kind kind, const auto& value) {
    kinds_.push_back(kind);
    names_.push_back(&entry.name);
    values_.push_back(&value);
  };
  const auto& [name, kind, type, data, count] = attribute;
  switch (kind) {
    case TENON_CONFIG_SCALAR:
      return add(Dictionary::kScalar, entry.value.emplace<Scalar>(ToFfiType(type), data));
    case TENON_CONFIG_ARRAY:
      return add(Dictionary::kElements,
                 entry.value.emplace<Elements>(ToFfiType(type), count, data));
    case TENON_CONFIG_STRING:
      return add(Dictionary::kString,
                 entry.value.emplace<Text>(static_cast<const char*>(data), count));
    case TENON_CONFIG_DICTIONARY:
      return add(Dictionary::kDictionary, dictionaries_.emplace_back(attribute).view());
    default:
      throw Error(TENON_INVALID_ARGUMENT,
                  std::string("the attribute ") + name +
                      " is not a number, an array, a string or a dictionary");
  }
}

CallArrays::CallArrays(const TenonCustomCall& call)
    : call_(call), kinds_(call.operand_count + call.result_count, kArrayKind) {
  arrays_.reserve(kinds_.size());
  pointers_.reserve(kinds_.size());
  const bool is_run = call.run_context != nullptr;
  for (size_t i = 0; i < call.operand_count; ++i)
    Add(call.operand_shapes[i], is_run ? call.operands[i] : nullptr);
  for (size_t i = 0; i < call.result_count; ++i) {
    Add(call.result_shapes[i], is_run ? call.results[i] : nullptr);
    if (call.aliased_operands[i] >= 0) arrays_[call.aliased_operands[i]].data = arrays_.back().data;
  }
}

void* CallArrays::AsHandlersExpect(const TenonShape& shape, const void* data) {
  const int bits = PackedBits(shape.type);
  if (data == nullptr || (bits == 0 && reinterpret_cast<uintptr_t>(data) % alignof(CacheLine) == 0))
    return const_cast<void*>(data);
  // Packed elements get room for a byte each all the same.
  const std::span elements(static_cast<const uint8_t*>(data), BytesOf(shape));
  auto* copy = reinterpret_cast<uint8_t*>(
      copies_.emplace_back(elements.size() / sizeof(CacheLine) + 1).data());
  if (bits > 0) {
    Pack(elements, bits, copy);
  } else {
    std::ranges::copy(elements, copy);
  }
  return copy;
}

void CallArrays::Add(const TenonShape& shape, const void* data) {
  pointers_.push_back(&arrays_.emplace_back(Array{.type = ToFfiType(shape.type),
                                                  .data = AsHandlersExpect(shape, data),
                                                  .rank = shape.rank,
                                                  .dims = shape.dims}));
}

Arrays CallArrays::Part(size_t first, size_t count) const {
  return {.count = static_cast<int64_t>(count),
          .kinds = kinds_.data(),
          .arrays = pointers_.data() + first};
}

void CallArrays::StoreResults() const {
  for (size_t i = 0; i < call_.result_count; ++i) {
    const auto* written = static_cast<const uint8_t*>(arrays_[call_.operand_count + i].data);
    if (written == call_.results[i]) continue;
    const TenonShape& shape = call_.result_shapes[i];
    const std::span elements(static_cast<uint8_t*>(call_.results[i]), BytesOf(shape));
    if (const int bits = PackedBits(shape.type); bits > 0) {
      Unpack(written, bits, elements);
    } else {
      std::copy_n(written, elements.size(), elements.data());
    }
  }
}

}  // namespace tenon::pjrt::ffi
