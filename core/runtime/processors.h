#pragma once

namespace tenon {

// How many threads of this process can run at once, going by its affinity and its cgroup's quota.
int AvailableProcessors();

}  // namespace tenon
