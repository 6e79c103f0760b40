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

// Adds nodes that run one after another. Only a library's calls are captured from a stream, each by
// itself, since CUDA refuses any thread's call to synchronise the device while a capture lasts.
class NodeChain {
 public:
  NodeChain(const Context& context, CUgraph graph) : context_(context), graph_(graph) {}

  CUresult AddKernel(const CUDA_KERNEL_NODE_PARAMS& launch);
  CUresult AddCopy(CUdeviceptr destination, CUdeviceptr source, size_t size);
  // Adds what `enqueue` puts on the stream that it is given.
  CUresult AddCaptured(const std::function<void(CUstream)>& enqueue);

 private:
  const Context& context_;
  CUgraph graph_;
  CUgraphNode last_ = nullptr;
  Owned<CUstream> captured_ = {nullptr, nullptr};
};

// A graph has its addresses built in, so each set of them gets its own: a loop that swaps its slots
// has two. Patching one would cost as much as the launches that it saves. Not thread-safe.
class GraphCache {
 public:
  using AddNodes = std::function<void(NodeChain& chain)>;

  explicit GraphCache(const Context& context) : context_(context) {}

  // The graph of what `add_nodes` adds, or null if the caller should launch that itself.
  // `signature` holds all that the launches depend on, given the program.
  CUgraphExec Find(const TenonProgram* program, std::span<const uint64_t> signature,
                   size_t launch_count, const AddNodes& add_nodes);
  void Forget(const TenonProgram* program);

 private:
  using Key = std::tuple<const TenonProgram*, uint64_t, uint64_t>;
  struct Entry {
    Key key;
    Owned<CUgraphExec> graph;
    size_t node_count = 0;  // 0 until it has been seen twice.
    int builds = 0;
  };
  using Entries = std::list<Entry>;

  CUgraphExec Build(const AddNodes& add_nodes);
  void Erase(Entries::iterator entry);

  const Context& context_;
  Entries entries_;  // The most recently used come first.
  std::map<Key, Entries::iterator> index_;
  size_t node_count_ = 0;
};

}  // namespace tenon::plugin::cuda
