#include "core/cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "core/base/arithmetic.h"

namespace tenon {
namespace {

constexpr char kSuffix[] = ".entry";
// Writers take turns, so those that are killed leave at most this one file behind.
constexpr char kIncoming[] = "incoming";
constexpr int64_t kBlockBytes = 4096;

bool IsPrivate(const struct stat& file) {
  return file.st_uid == geteuid() && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

absl::Status MakeFolders(const std::string& path) {
  size_t end = 0;
  int outcome = 0;
  while (end != std::string::npos) {
    end = path.find('/', end + 1);
    outcome = mkdir(path.substr(0, end).c_str(), 0700);
  }
  return outcome == 0 || errno == EEXIST ? absl::OkStatus() : SystemError("create " + path);
}

struct Entry {
  std::pair<int64_t, int64_t> last_use;
  std::string name;
  uint64_t bytes;
};

absl::StatusOr<std::vector<Entry>> List(const Descriptor& folder) {
  DIR* const opened = fdopendir(openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened == nullptr) return SystemError("list the cache");
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opened, closedir);
  std::vector<Entry> entries;
  while (const dirent* item = readdir(opened)) {
    struct stat file;
    if (!absl::EndsWith(item->d_name, kSuffix) ||
        fstatat(folder.get(), item->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    entries.push_back({{file.st_mtim.tv_sec, file.st_mtim.tv_nsec},
                       item->d_name,
                       static_cast<uint64_t>(RoundUp(file.st_size, kBlockBytes))});
  }
  return entries;
}

// Removes the least recently used entries until at most `bytes` are left. Returns how many are.
absl::StatusOr<uint64_t> Shrink(const Descriptor& folder, uint64_t bytes) {
  TENON_ASSIGN_OR_RETURN(std::vector<Entry> entries, List(folder));
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  uint64_t kept = 0;
  bool is_full = bytes == 0;
  for (const Entry& entry : entries) {
    is_full |= kept + entry.bytes > bytes;
    if (!is_full) {
      kept += entry.bytes;
    } else if (unlinkat(folder.get(), entry.name.c_str(), 0) != 0 && errno != ENOENT) {
      return SystemError("remove " + entry.name + " from the cache");
    }
  }
  return kept;
}

// The writers' lock, and their running total of bytes, which spares them listing the folder. The
// total is raised before an entry is written, so it can only be too high.
class Ledger {
 public:
  explicit Ledger(const Descriptor& folder)
      : file_(openat(folder.get(), "ledger", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {}
  // Closing would not do, if another thread has forked meanwhile.
  ~Ledger() { flock(file_.get(), LOCK_UN); }
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // Gives up in the end, since the holder may be a process that is stopped.
  absl::Status Lock(int patience_ms) {
    if (!file_.is_open()) return SystemError("write to the cache");
    while (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || patience_ms-- == 0) return SystemError("lock the cache");
      usleep(1000);
    }
    return absl::OkStatus();
  }

  // The largest number, if the file is new or damaged.
  uint64_t total() const {
    uint64_t record[2] = {};
    const bool is_whole = pread(file_.get(), record, sizeof record, 0) == sizeof record;
    return is_whole && record[0] == ~record[1] ? record[0] : UINT64_MAX;
  }

  absl::Status SetTotal(uint64_t bytes) {
    const uint64_t record[2] = {bytes, ~bytes};
    const bool written = FitsFileSizeLimit(sizeof record) &&
                         pwrite(file_.get(), record, sizeof record, 0) == sizeof record;
    return written ? absl::OkStatus() : SystemError("write to the cache");
  }

 private:
  Descriptor file_;
};

}  // namespace

DiskCache::DiskCache(std::string folder, uint64_t capacity_bytes)
    : folder_(std::move(folder)), entries_(folder_ + "/compiled"), capacity_(capacity_bytes) {}

absl::StatusOr<Descriptor> DiskCache::OpenEntries() const {
  Descriptor folder(open(entries_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder.is_open() && errno == ENOENT) return absl::NotFoundError("the cache is empty");
  struct stat status;
  if (!folder.is_open() || fstat(folder.get(), &status) != 0) {
    return SystemError("open " + entries_);
  }
  if (!IsPrivate(status)) {
    return absl::PermissionDeniedError(entries_ + " is not used, as another user can write to it");
  }
  return folder;
}

absl::StatusOr<std::string> DiskCache::Read(const Fingerprint& key) const {
  TENON_ASSIGN_OR_RETURN(const Descriptor folder, OpenEntries());
  const Descriptor file(openat(folder.get(), (key.ToHex() + kSuffix).c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status;
  if (!file.is_open() || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !IsPrivate(status) || status.st_size > capacity_) {
    return absl::NotFoundError("the cache has no such entry");
  }
  std::string bytes(status.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.get(), &bytes[done], bytes.size() - done);
    if (count <= 0) return absl::DataLossError("the entry cannot be read");
    done += count;
  }
  futimens(file.get(), nullptr);  // Marks it as used, unless the disk is read-only.
  return bytes;
}

absl::Status DiskCache::Write(const Fingerprint& key, Pieces pieces) const {
  const uint64_t bytes = RoundUp(static_cast<int64_t>(TotalSize(pieces)), kBlockBytes);
  if (bytes > capacity_ / 4) return absl::ResourceExhaustedError("the entry is too large");
  if (access(entries_.c_str(), F_OK) != 0) TENON_RETURN_IF_ERROR(MakeFolders(entries_));
  TENON_ASSIGN_OR_RETURN(const Descriptor folder, OpenEntries());
  Ledger ledger(folder);
  TENON_RETURN_IF_ERROR(ledger.Lock(/*patience_ms=*/100));
  uint64_t total = ledger.total();
  if (total > capacity_ - bytes) {
    // Down to well below the capacity, so that the next listing is many writes away.
    TENON_ASSIGN_OR_RETURN(total, Shrink(folder, capacity_ / 4 * 3));
  }
  TENON_RETURN_IF_ERROR(ledger.SetTotal(total + bytes));
  return WriteAtomically(folder.get(), kIncoming, key.ToHex() + kSuffix, pieces);
}

absl::StatusOr<DiskCache::Usage> DiskCache::Measure() const {
  Usage usage;
  const absl::StatusOr<Descriptor> folder = OpenEntries();
  if (absl::IsNotFound(folder.status())) return usage;
  TENON_RETURN_IF_ERROR(folder.status());
  TENON_ASSIGN_OR_RETURN(const std::vector<Entry> entries, List(*folder));
  usage.entry_count = entries.size();
  for (const Entry& entry : entries) usage.bytes += entry.bytes;
  return usage;
}

// It writes nothing, so it works on a full disk. A writer whose file it removes loses one entry.
absl::Status DiskCache::Clear() const {
  const absl::StatusOr<Descriptor> folder = OpenEntries();
  if (absl::IsNotFound(folder.status())) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(folder.status());
  unlinkat(folder->get(), kIncoming, 0);
  return Shrink(*folder, 0).status();
}

}  // namespace tenon
