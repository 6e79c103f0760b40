#include "gpu_cuda/graph_cache.h"

#include <utility>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/xxhash.h"

namespace tenon::plugin::cuda {
namespace {

// First sightings count too, so a cycle that is too long to keep is never built.
constexpr size_t kMaxEntries = 256;
constexpr size_t kMaxNodes = 1 << 16;
// Another thread can spoil a capture, so a graph that fails gets further chances.
constexpr int kMostBuilds = 3;

}  // namespace

CUresult NodeChain::AddKernel(const CUDA_KERNEL_NODE_PARAMS& launch) {
  CUgraphNode before = last_;
  return context_.driver().cuGraphAddKernelNode(&last_, graph_, before ? &before : nullptr,
                                                before ? 1 : 0, &launch);
}

CUresult NodeChain::AddCopy(CUdeviceptr destination, CUdeviceptr source, size_t size) {
  const CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = source,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = destination,
                              .WidthInBytes = size,
                              .Height = 1,
                              .Depth = 1};
  CUgraphNode before = last_;
  return context_.driver().cuGraphAddMemcpyNode(&last_, graph_, before ? &before : nullptr,
                                                before ? 1 : 0, &copy, context_.handle());
}

CUresult NodeChain::AddCaptured(const std::function<void(CUstream)>& enqueue) {
  const Driver& driver = context_.driver();
  if (!captured_) captured_ = context_.NewStream();
  // In this mode other threads may go on allocating, and waiting for their own streams.
  CUresult result = driver.cuStreamBeginCapture(captured_.get(), CU_STREAM_CAPTURE_MODE_RELAXED);
  if (result != CUDA_SUCCESS) return result;
  std::exception_ptr failure;
  try {
    enqueue(captured_.get());
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph made = nullptr;
  result = driver.cuStreamEndCapture(captured_.get(), &made);
  const Owned<CUgraph> child(made, driver.cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  if (result != CUDA_SUCCESS) return result;
  CUgraphNode before = last_;
  return driver.cuGraphAddChildGraphNode(&last_, graph_, before ? &before : nullptr, before ? 1 : 0,
                                         made);
}

CUgraphExec GraphCache::Find(const TenonProgram* program, std::span<const uint64_t> signature,
                             size_t launch_count, const AddNodes& add_nodes) {
  if (launch_count > kMaxNodes / 4) return nullptr;
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(
      {reinterpret_cast<const uint8_t*>(signature.data()), signature.size_bytes()});
  const Key key = {program, hash.low64, hash.high64};
  const auto found = index_.find(key);
  if (found == index_.end()) {
    entries_.push_front({key, {nullptr, context_.driver().cuGraphExecDestroy}});
    index_[key] = entries_.begin();
  } else {
    entries_.splice(entries_.begin(), entries_, found->second);
    if (Entry& entry = entries_.front(); !entry.graph && entry.builds < kMostBuilds) {
      ++entry.builds;
      node_count_ += launch_count - std::exchange(entry.node_count, launch_count);
      entry.graph.reset(Build(add_nodes));
    }
  }
  while (entries_.size() > kMaxEntries || node_count_ > kMaxNodes) Erase(std::prev(entries_.end()));
  return entries_.front().graph.get();
}

// Gives null on any failure. Nothing has run by then, and a fault that is not the graph's own, as
// lack of memory is, shows in the plain launches.
CUgraphExec GraphCache::Build(const AddNodes& add_nodes) {
  const Driver& driver = context_.driver();
  CUgraph created = nullptr;
  if (driver.cuGraphCreate(&created, 0) != CUDA_SUCCESS) return nullptr;
  const Owned<CUgraph> graph(created, driver.cuGraphDestroy);
  try {
    NodeChain chain(context_, created);
    add_nodes(chain);
  } catch (const std::exception&) {
    return nullptr;
  }
  CUgraphExec executable = nullptr;
  return driver.cuGraphInstantiateWithFlags(&executable, created, 0) == CUDA_SUCCESS ? executable
                                                                                     : nullptr;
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
