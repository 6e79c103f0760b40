#include "gpu_cuda/graph_cache.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/xxhash.h"

namespace tenon::plugin::cuda {
namespace {

// First sightings count too, so a cycle that is too long to keep is never captured.
constexpr size_t kMaxEntries = 256;
constexpr size_t kMaxNodes = 1 << 16;

}  // namespace

CUgraphExec GraphCache::Find(const TenonProgram* program, std::span<const uint64_t> signature,
                             size_t launch_count, const Launch& launch) {
  if (launch_count > kMaxNodes / 4) return nullptr;
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(
      {reinterpret_cast<const uint8_t*>(signature.data()), signature.size_bytes()});
  const Key key = {program, hash.low64, hash.high64};
  const auto found = index_.find(key);
  if (found == index_.end()) {
    entries_.push_front({key, {nullptr, driver_.cuGraphExecDestroy}});
    index_[key] = entries_.begin();
  } else {
    entries_.splice(entries_.begin(), entries_, found->second);
    if (Entry& entry = entries_.front(); entry.node_count == 0) {
      entry.node_count = launch_count;
      node_count_ += launch_count;
      entry.graph.reset(Capture(launch));
    }
  }
  while (entries_.size() > kMaxEntries || node_count_ > kMaxNodes) Erase(std::prev(entries_.end()));
  return entries_.front().graph.get();
}

// Gives null on any failure. Nothing has run by then, and a fault that is not the graph's own (as
// lack of memory is, or another library's synchronising the context) shows in the plain launches.
CUgraphExec GraphCache::Capture(const Launch& launch) {
  CUstream stream = capture_stream_.get();
  if (driver_.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) != CUDA_SUCCESS)
    return nullptr;
  bool is_whole = true;
  try {
    launch(stream);
  } catch (const std::exception&) {
    is_whole = false;
  }
  CUgraph captured = nullptr;
  if (driver_.cuStreamEndCapture(stream, &captured) != CUDA_SUCCESS) return nullptr;
  const Owned<CUgraph> graph(captured, driver_.cuGraphDestroy);
  CUgraphExec executable = nullptr;
  const bool is_made =
      is_whole && driver_.cuGraphInstantiateWithFlags(&executable, captured, 0) == CUDA_SUCCESS;
  return is_made ? executable : nullptr;
}

// The driver keeps a graph that is running until it ends.
void GraphCache::Erase(Entries::iterator entry) {
  node_count_ -= entry->node_count;
  index_.erase(entry->key);
  entries_.erase(entry);
}

void GraphCache::Forget(const TenonProgram* program) {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto current = entry++;
    if (std::get<0>(current->key) == program) Erase(current);
  }
}

}  // namespace tenon::plugin::cuda
