#include "core/runtime/process_limits.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <map>

#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "os/threads.h"

namespace tenon {
namespace {

// A group with no quota has "max" (cgroup 2) or -1 (cgroup 1).
std::optional<int> QuotaOf(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(CeilDiv(quota, period), INT_MAX));
}

}  // namespace

std::vector<std::string> CgroupFolders(const std::string& membership, const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {
    // "0::/path" in cgroup 2, "4:cpu,cpuacct:/path" in cgroup 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::string group = root + "/" + fields[1];
    for (const absl::string_view part : absl::StrSplit(fields[2], '/')) {
      folders.push_back(group += "/" + std::string(part));
    }
  }
  return folders;
}

std::optional<int> CgroupQuota(const std::vector<std::string>& folders) {
  std::optional<int> tightest;
  for (const std::string& group : folders) {
    if (const auto quota = QuotaOf(group)) tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

int AvailableProcessors() {
  return std::max(1, std::min(AllowedProcessors(), CgroupQuota(CgroupFolders()).value_or(INT_MAX)));
}

int64_t MemoryGroup::BytesHeld() const {
  std::map<std::string, int64_t> counts;
  std::ifstream file(folder + "/memory.stat");
  for (std::string name; file >> name;) file >> counts[name];
  const bool is_version_1 = counts.contains("total_rss");
  return is_version_1 ? counts["total_rss"] + counts["total_shmem"]
                      : counts["anon"] + counts["shmem"];
}

std::optional<MemoryGroup> FindMemoryGroup(const std::vector<std::string>& folders, int64_t bytes) {
  std::optional<MemoryGroup> tightest;
  for (const std::string& group : folders) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      int64_t limit = 0;
      if (!(std::ifstream(group + name) >> limit) || limit <= 0 || limit >= bytes) continue;
      tightest = {group, limit};
      bytes = limit;
    }
  }
  return tightest;
}

}  // namespace tenon
