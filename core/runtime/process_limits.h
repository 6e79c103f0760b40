// The processors and memory that this process may use, in either version of cgroups.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

// The folders of the groups that the file `membership` lists, and of their ancestors, in the
// hierarchy that is mounted at `root`.
std::vector<std::string> CgroupFolders(const std::string& membership = "/proc/self/cgroup",
                                       const std::string& root = "/sys/fs/cgroup");

// The tightest CPU quota among them, in processors and rounded up.
std::optional<int> CgroupQuota(const std::vector<std::string>& folders);

// How many threads can run at once, going by the affinity mask and that quota.
int AvailableProcessors();

struct MemoryGroup {
  std::string folder;
  int64_t limit = 0;

  // What its processes hold that the system cannot take back, as it can cached files.
  int64_t BytesHeld() const;
};

// The group with the tightest limit on memory, if that is below `bytes`.
std::optional<MemoryGroup> FindMemoryGroup(const std::vector<std::string>& folders, int64_t bytes);

}  // namespace tenon
