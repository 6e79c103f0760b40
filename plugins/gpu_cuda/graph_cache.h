// Replays a sequence of launches that has been seen before as one CUDA graph.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <tuple>

#include "c_api/tenon_plugin.h"
#include "gpu_cuda/context.h"

namespace tenon::plugin::cuda {

// A graph has its addresses built in, so each set of them gets its own: a loop that swaps its slots
// has two. Patching one would cost as much as the launches that it saves. Not thread-safe.
class GraphCache {
 public:
  using Launch = std::function<void(CUstream stream)>;

  explicit GraphCache(const Context& context)
      : driver_(context.driver()), capture_stream_(context.NewStream()) {}

  // The graph of what `launch` enqueues, or null if the caller should enqueue that itself.
  // `signature` holds all that the launches depend on, given the program.
  CUgraphExec Find(const TenonProgram* program, std::span<const uint64_t> signature,
                   size_t launch_count, const Launch& launch);
  void Forget(const TenonProgram* program);

 private:
  using Key = std::tuple<const TenonProgram*, uint64_t, uint64_t>;
  struct Entry {
    Key key;
    Owned<CUgraphExec> graph;
    size_t node_count = 0;  // 0 until it has been seen twice.
  };
  using Entries = std::list<Entry>;

  CUgraphExec Capture(const Launch& launch);
  void Erase(Entries::iterator entry);

  const Driver& driver_;
  Owned<CUstream> capture_stream_;  // Never runs anything.
  Entries entries_;                 // The most recently used come first.
  std::map<Key, Entries::iterator> index_;
  size_t node_count_ = 0;
};

}  // namespace tenon::plugin::cuda
