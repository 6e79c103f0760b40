#include "core/runtime/processors.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "core/runtime/cgroup.h"

namespace tenon {

int AvailableProcessors() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(count, CgroupQuota(CgroupFolders()).value_or(count)));
}

}  // namespace tenon
