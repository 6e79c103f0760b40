// Remembers what has been compiled, in memory.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/status.h"
#include "core/cache/fingerprint.h"

namespace tenon {

// Finds whatever is still in use elsewhere, and itself keeps the most recently used entries alive,
// up to a number of bytes. It never keeps one that has large constants: dropping a model must free
// its weights.
class CompilationCache {
 public:
  static constexpr int64_t kMaxKeptConstantBytes = 64 << 10;

  struct Key {
    Fingerprint fingerprint;
    std::vector<int> devices = {};
    auto operator<=>(const Key&) const = default;
  };
  struct Compiled {
    std::shared_ptr<const void> value;
    int64_t bytes = 0;  // In all.
    int64_t constant_bytes = 0;
  };
  struct Found {
    std::shared_ptr<const void> value;
    bool hit = false;
  };

  explicit CompilationCache(int64_t capacity_bytes) : capacity_(capacity_bytes) {}

  // Of concurrent calls with one key, one compiles and the others wait. Failures are not kept.
  absl::StatusOr<Found> GetOrCompile(const Key& key,
                                     const std::function<absl::StatusOr<Compiled>()>& compile);

 private:
  struct Kept {
    Key key;
    std::shared_ptr<const void> value;
  };
  struct Entry {
    bool is_compiling = false;
    std::weak_ptr<const void> value;
    int64_t bytes = 0;
    bool may_keep = false;
    std::optional<std::list<Kept>::iterator> kept;
  };
  class Claim;

  void MarkUsed(const Key& key, Entry& entry);
  void ForgetExpired();

  const int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable compilation_ended_;
  std::map<Key, Entry> entries_;
  std::list<Kept> kept_;  // The most recently used first.
  int64_t kept_bytes_ = 0;
  size_t entries_after_sweep_ = 0;
};

}  // namespace tenon
