// A custom call's attributes and arrays, in the forms that FFI handlers read.
#pragma once

#include <list>
#include <span>
#include <variant>
#include <vector>

#include "c_api/tenon_calls.h"
#include "ffi_abi.h"

namespace tenon::pjrt::ffi {

inline std::span<const TenonConfigValue> ItemsOf(const TenonConfigValue& dictionary) {
  return {static_cast<const TenonConfigValue*>(dictionary.data), dictionary.count};
}

// It points into the dictionary that it is made of.
class Attributes {
 public:
  // Throws if the FFI has no form for one of them.
  explicit Attributes(const TenonConfigValue& dictionary);
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  const Dictionary& view() const { return view_; }

 private:
  struct Entry {
    Text name;
    std::variant<Scalar, Elements, Text> value = {};
  };

  void Add(const TenonConfigValue& attribute);

  std::list<Entry> entries_;
  std::list<Attributes> dictionaries_;
  std::vector<Dictionary::Kind> kinds_;
  std::vector<const Text*> names_;
  std::vector<const void*> values_;
  Dictionary view_;
};

// The arrays of one call, which have no elements unless it is part of a run. As in XLA, a result
// that aliases an operand has its address, arrays are aligned, and elements of under a byte are
// packed.
class CallArrays {
 public:
  explicit CallArrays(const TenonCustomCall& call);
  CallArrays(const CallArrays&) = delete;
  CallArrays& operator=(const CallArrays&) = delete;

  Arrays operands() const { return Part(0, call_.operand_count); }
  Arrays results() const { return Part(call_.operand_count, call_.result_count); }
  void StoreResults() const;  // Those that the handler got a copy of.

 private:
  struct alignas(64) CacheLine {
    uint8_t bytes[64];
  };

  void Add(const TenonShape& shape, const void* data);
  void* AsHandlersExpect(const TenonShape& shape, const void* data);
  Arrays Part(size_t first, size_t count) const;

  const TenonCustomCall& call_;
  std::vector<Array> arrays_;
  std::vector<Array*> pointers_;
  std::vector<int32_t> kinds_;
  std::list<std::vector<CacheLine>> copies_;
};

}  // namespace tenon::pjrt::ffi
