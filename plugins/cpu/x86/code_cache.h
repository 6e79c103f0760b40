// The code of the functions that were generated last. Programs often have some in common: their
// microkernels, the kernels that pack their weights, and all that an edit has not touched.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "c_api/tenon_kernel.h"
#include "cpu/x86/builder.h"
#include "cpu/x86/encoder.h"

namespace tenon::plugin::cpu::x86 {

struct Outcome {
  Encoded encoded;
  uint64_t scratch_bytes = 0;
  const char* declined = nullptr;
};

// A key is all that the generator reads of a function, so code is the same with and without a hit.
class CodeCache {
 public:
  using Entry = std::shared_ptr<const Outcome>;

  explicit CodeCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  Entry FindOrMake(const TenonFunction& function, const Features& features,
                   const std::function<Outcome()>& make);

 private:
  using Entries = std::unordered_map<std::string, Entry>;

  Entry Find(const std::string& key);
  void Keep(std::string key, Entry entry);

  const size_t max_bytes_;
  std::mutex mutex_;
  // Once the recent entries take half of the room, they become the earlier ones.
  Entries recent_;
  Entries earlier_;
  size_t recent_bytes_ = 0;
};

}  // namespace tenon::plugin::cpu::x86
