#include "core/api/image_cache.h"

#include <array>

#include "core/api/handles.h"
#include "core/store/image_codec.h"
#include "os/process.h"

namespace tenon {
namespace {

constexpr int64_t kDefaultCapacity = int64_t{1} << 30;
// To write or to load even a small entry takes a tenth of this.
constexpr int64_t kDefaultMinCompileMs = 5;
// Beyond a small size, an entry must not take much longer to write and read than to compile.
constexpr double kSmallEntryBytes = 1 << 20;
constexpr double kBytesPerCompileSecond = 200e6;

std::optional<std::string> FolderOf(const Options& options) {
  const absl::string_view chosen = absl::NullSafeStringView(options.Find("cache"));
  if (chosen == "off" || chosen == "0") return std::nullopt;
  if (!chosen.empty() && chosen != "on" && chosen != "1") return std::string(chosen);
  for (const auto& [variable, rest] :
       {std::pair("XDG_CACHE_HOME", "/tenon"), std::pair("HOME", "/.cache/tenon")}) {
    const char* base = os::EnvironmentVariable(variable);
    if (base != nullptr && *base == '/') return absl::StrCat(base, rest);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<ImageCache> ImageCache::For(const Backend& backend) {
  const Options& options = backend.options();
  TENON_ASSIGN_OR_RETURN(const int64_t capacity,
                         options.Integer("cache_disk_size", kDefaultCapacity, 0));
  TENON_ASSIGN_OR_RETURN(const int64_t min_ms,
                         options.Integer("cache_min_ms", kDefaultMinCompileMs, 0));
  ImageCache cache;
  cache.builds_ = absl::StrCat(os::BuildIdOf(reinterpret_cast<const void*>(&FolderOf)), "/",
                               backend.plugin().file.name, "/", backend.plugin().build_id);
  if (auto folder = FolderOf(options)) cache.disk_.emplace(*std::move(folder), capacity);
  cache.min_compile_time_ = std::chrono::milliseconds(min_ms);
  return cache;
}

Fingerprint ImageCache::KeyFor(const Fingerprint& fingerprint) const {
  return HashPieces(std::array<absl::string_view, 2>{fingerprint.ToHex(), builds_});
}

std::optional<Image> ImageCache::Find(const Fingerprint& key, const Program& program) const {
  if (!disk_) return std::nullopt;
  const absl::StatusOr<std::string> file = disk_->Read(key);
  if (!file.ok()) return std::nullopt;
  const auto decoder = store::Decoder::Open(*file, store::FileKind::kCacheEntry);
  if (!decoder.ok()) return std::nullopt;
  absl::StatusOr<Image> image = store::DecodeImage(*decoder, key, program);
  return image.ok() ? std::optional(*std::move(image)) : std::nullopt;
}

void ImageCache::Keep(const Fingerprint& key, const Program& program, const Image& image,
                      Seconds compile_time) const {
  if (!disk_ || compile_time < min_compile_time_) return;
  store::Encoder encoder = store::EncodeImage(image, key, program);
  const std::vector<absl::string_view> pieces = encoder.Seal(store::FileKind::kCacheEntry);
  if (TotalSize(pieces) > kSmallEntryBytes + compile_time.count() * kBytesPerCompileSecond) return;
  disk_->Write(key, pieces).IgnoreError();
}

}  // namespace tenon

using namespace tenon;

TenonError* tenon_cache_stats(const TenonClient* client, TenonCacheStats* stats) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    TENON_REQUIRE_POINTER(stats);
    TenonCacheStats found = {sizeof found};
    if (const std::optional<DiskCache>& disk = client->images.disk()) {
      TENON_ASSIGN_OR_RETURN(const DiskCache::Usage usage, disk->Measure());
      found = {sizeof found, disk->folder().c_str(), usage.entry_count, usage.bytes,
               disk->capacity()};
    }
    return WriteStruct(stats, found);
  });
}

TenonError* tenon_cache_clear(const TenonClient* client) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    const std::optional<DiskCache>& disk = client->images.disk();
    return disk ? disk->Clear() : absl::OkStatus();
  });
}
