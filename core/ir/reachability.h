// Which nodes of a directed acyclic graph depend on which, kept current as nodes merge.
#pragma once

#include <bitset>
#include <vector>

#include "core/base/small_vector.h"

namespace tenon {

// Nodes are numbered in a topological order and split into windows of consecutive numbers. Each
// has a bit vector over its own window only, so memory stays linear. That is exact within a window,
// since no path leaves one and comes back; nodes of different windows never merge.
class Reachability {
 public:
  static constexpr int kWindow = 1024;

  // Appends a node that uses the given earlier ones, and returns its number.
  int AddNode(const SmallVector<int>& predecessors);

  static bool ShareWindow(int a, int b) { return a / kWindow == b / kWindow; }
  // Whether a path leads from one node to another in the same window.
  bool Reaches(int from, int to) const { return ancestors_[to][from % kWindow]; }

  // Whether the two are in one window, and no path between them passes through a third node.
  bool CanMerge(int a, int b) const;
  // From now on `kept` stands for both.
  void Merge(int kept, int absorbed);

 private:
  using Set = std::bitset<kWindow>;

  bool HasDetour(int from, int to) const;
  int WindowEnd(int node) const;

  std::vector<Set> ancestors_;
};

}  // namespace tenon
