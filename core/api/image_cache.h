// A client's cache on disk: where it is, what it is worth storing, and under which key.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/cache/disk_cache.h"
#include "core/plan/image.h"
#include "core/runtime/plugins/backend.h"

namespace tenon {

class ImageCache {
 public:
  using Seconds = std::chrono::duration<double>;

  // Touches no file.
  static absl::StatusOr<ImageCache> For(const Backend& backend);

  // Adds the builds of Tenon and of the plugin to a compilation's fingerprint.
  Fingerprint KeyFor(const Fingerprint& fingerprint) const;

  // Whatever goes wrong in these two costs only a compilation.
  std::optional<Image> Find(const Fingerprint& key, const Program& program) const;
  void Keep(const Fingerprint& key, const Program& program, const Image& image,
            Seconds compile_time) const;

  const std::optional<DiskCache>& disk() const { return disk_; }  // None if it is off.

 private:
  std::string builds_;
  std::optional<DiskCache> disk_;
  Seconds min_compile_time_ = {};
};

}  // namespace tenon
