#include "core/cache/disk_cache.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "tests/scratch_folder.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlock = 4096;

std::string ContentFor(uint64_t key, size_t size) {
  return std::string(size, static_cast<char>('a' + key % 26));
}

absl::Status Put(const DiskCache& cache, uint64_t key, size_t size = kBlock) {
  const std::string content = ContentFor(key, size);
  const absl::string_view whole = content;
  const absl::string_view halves[] = {whole.substr(0, size / 2), whole.substr(size / 2)};
  return cache.Write({0, key}, halves);
}

// The child's exit status is 0 if `body` returns true.
pid_t Fork(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  return child;
}

int StatusOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class Disk : public testing::Test {
 protected:
  std::string PathOf(uint64_t key) const {
    return entries_ + "/" + Fingerprint{0, key}.ToHex() + ".entry";
  }

  ScratchFolder folder_;
  std::string entries_ = folder_.path() + "/a/b/compiled";
  DiskCache cache_{folder_.path() + "/a/b", 16 * kBlock};
};

TEST_F(Disk, GivesBackWhatWasWrittenUntilItIsCleared) {
  EXPECT_EQ(cache_.Measure()->entry_count, 0);
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  ASSERT_TRUE(Put(cache_, 1, 100).ok());
  EXPECT_EQ(*cache_.Read({0, 1}), ContentFor(1, 100));
  EXPECT_FALSE(cache_.Read({0, 2}).ok());
  EXPECT_EQ(cache_.Measure()->bytes, kBlock);
  EXPECT_EQ(fs::status(entries_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(PathOf(1)).permissions(), fs::perms(0600));

  const std::string other = folder_.Write("a/b/compiled/notes.txt", "mine");
  EXPECT_TRUE(cache_.Clear().ok());
  EXPECT_FALSE(cache_.Read({0, 1}).ok());
  EXPECT_EQ(ContentOf(other), "mine");
}

TEST_F(Disk, EvictsTheLeastRecentlyUsed) {
  for (int key = 0; key < 16; ++key) {
    ASSERT_TRUE(Put(cache_, key).ok());
    fs::last_write_time(PathOf(key),
                        fs::file_time_type::clock::now() - std::chrono::hours(100 - key));
  }
  EXPECT_TRUE(cache_.Read({0, 0}).ok());
  ASSERT_TRUE(Put(cache_, 16).ok());
  for (int key = 0; key <= 16; ++key)
    EXPECT_EQ(fs::exists(PathOf(key)), key == 0 || key > 4) << key;
  EXPECT_FALSE(Put(cache_, 17, 4 * kBlock + 1).ok());
}

TEST_F(Disk, KeepsItsCapacityWhateverTheLedgerSays) {
  for (int key = 0; key < 60; ++key) {
    ASSERT_TRUE(Put(cache_, key, 1 + key * 250).ok());
    if (key % 7 == 0) folder_.Write("a/b/compiled/ledger", std::string(key % 3 * 8, '\0'));
    EXPECT_LE(cache_.Measure()->bytes, cache_.capacity());
  }
}

TEST_F(Disk, TrustsNothingThatOthersCouldWrite) {
  ASSERT_TRUE(Put(cache_, 1).ok());
  fs::create_symlink(PathOf(1), PathOf(2));
  EXPECT_FALSE(cache_.Read({0, 2}).ok());
  mkfifo(PathOf(3).c_str(), 0600);
  EXPECT_FALSE(cache_.Read({0, 3}).ok());
  chmod(PathOf(1).c_str(), 0602);
  EXPECT_FALSE(cache_.Read({0, 1}).ok());

  ASSERT_TRUE(Put(cache_, 1).ok());
  chmod(entries_.c_str(), 0770);
  EXPECT_FALSE(cache_.Read({0, 1}).ok());
  EXPECT_FALSE(Put(cache_, 4).ok());
  EXPECT_TRUE(absl::IsPermissionDenied(cache_.Measure().status()));
}

TEST_F(Disk, SurvivesADiskThatTakesNothing) {
  const DiskCache blocked(folder_.Write("file", "") + "/cache", 16 * kBlock);
  EXPECT_FALSE(Put(blocked, 1).ok());
  EXPECT_FALSE(blocked.Read({0, 1}).ok());

  ASSERT_TRUE(Put(cache_, 1).ok());
  for (const rlim_t bytes : {0, 100}) {
    const pid_t child = Fork([&] {
      const rlimit limit = {bytes, bytes};
      return setrlimit(RLIMIT_FSIZE, &limit) == 0 && !Put(cache_, 2).ok() &&
             cache_.Read({0, 1}).ok();
    });
    EXPECT_EQ(StatusOf(child), 0);
  }
  EXPECT_EQ(cache_.Measure()->entry_count, 1);
}

// The system refuses the second piece, as it would if the disk had just filled up.
TEST_F(Disk, KeepsTheOldEntryIfAWriteFailsHalfway) {
  ASSERT_TRUE(Put(cache_, 1).ok());
  void* unreadable = mmap(nullptr, kBlock, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const absl::string_view pieces[] = {"start", {static_cast<const char*>(unreadable), kBlock}};
  EXPECT_FALSE(cache_.Write({0, 1}, pieces).ok());
  munmap(unreadable, kBlock);
  EXPECT_EQ(*cache_.Read({0, 1}), ContentFor(1, kBlock));
  EXPECT_FALSE(fs::exists(entries_ + "/incoming"));
}

TEST_F(Disk, SurvivesWritersThatAreKilled) {
  constexpr size_t kSize = 4 << 20;
  const DiskCache cache(cache_.folder(), 8 * kSize);
  const std::string incoming = entries_ + "/incoming";
  for (int caught_writing = 0; caught_writing < 3;) {
    const pid_t child = Fork([&] {
      for (int i = 0; Put(cache, i % 2, kSize).ok(); ++i) {
      }
      return false;
    });
    while (!fs::exists(incoming)) ASSERT_EQ(waitpid(child, nullptr, WNOHANG), 0);
    kill(child, SIGKILL);
    StatusOf(child);
    caught_writing += fs::exists(incoming) ? 1 : 0;
    for (const uint64_t key : {0, 1}) {
      const absl::StatusOr<std::string> found = cache.Read({0, key});
      EXPECT_TRUE(!found.ok() || *found == ContentFor(key, kSize));
    }
    ASSERT_TRUE(Put(cache, 2).ok());
    EXPECT_EQ(*cache.Read({0, 2}), ContentFor(2, kBlock));
    ASSERT_FALSE(fs::exists(incoming));
  }
}

TEST_F(Disk, IsSharedByProcesses) {
  std::vector<pid_t> children;
  for (int process = 0; process < 4; ++process) {
    children.push_back(Fork([&] {
      for (uint64_t i = 0; i < 300; ++i) {
        const uint64_t key = (i * 7 + process) % 30;
        const absl::StatusOr<std::string> found = cache_.Read({0, key});
        if (found.ok() && *found != ContentFor(key, 2 * kBlock)) return false;
        if (!found.ok()) Put(cache_, key, 2 * kBlock).IgnoreError();
      }
      return true;
    }));
  }
  for (const pid_t child : children) EXPECT_EQ(StatusOf(child), 0);
  EXPECT_GT(cache_.Measure()->entry_count, 0);
  EXPECT_LE(cache_.Measure()->bytes, cache_.capacity());
}

}  // namespace
}  // namespace tenon
