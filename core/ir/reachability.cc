#include "core/ir/reachability.h"

#include <algorithm>

namespace tenon {

int Reachability::AddNode(const SmallVector<int>& predecessors) {
  const int node = static_cast<int>(ancestors_.size());
  Set ancestors;
  for (const int predecessor : predecessors) {
    if (!ShareWindow(predecessor, node)) continue;
    ancestors |= ancestors_[predecessor];
    ancestors.set(predecessor % kWindow);
  }
  ancestors_.push_back(ancestors);
  return node;
}

int Reachability::WindowEnd(int node) const {
  return std::min(static_cast<int>(ancestors_.size()), (node / kWindow + 1) * kWindow);
}

bool Reachability::HasDetour(int from, int to) const {
  if (!Reaches(from, to)) return false;
  for (int node = to - to % kWindow, end = WindowEnd(to); node < end; ++node) {
    if (Reaches(node, to) && Reaches(from, node)) return true;
  }
  return false;
}

bool Reachability::CanMerge(int a, int b) const {
  return a != b && ShareWindow(a, b) && !HasDetour(a, b) && !HasDetour(b, a);
}

void Reachability::Merge(int kept, int absorbed) {
  Set& merged = ancestors_[kept];
  merged |= ancestors_[absorbed];
  merged.reset(kept % kWindow).reset(absorbed % kWindow);
  ancestors_[absorbed].reset();
  for (int node = kept - kept % kWindow, end = WindowEnd(kept); node < end; ++node) {
    if (!Reaches(kept, node) && !Reaches(absorbed, node)) continue;
    ancestors_[node] |= merged;
    ancestors_[node].set(kept % kWindow).reset(absorbed % kWindow);
  }
}

}  // namespace tenon
