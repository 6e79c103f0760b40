#include "gpu_cuda/peer_links.h"

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

namespace tenon::plugin::cuda {
namespace {

// Many pages, so that the copy takes the path of real ones.
constexpr uint64_t kTrialBytes = 1 << 20;
constexpr uint64_t kStagedBytes = 32 << 20;

using Words = std::vector<uint64_t>;

// Memory from a pool of its own, so that a failed trial leaves no access to the real one.
class TrialMemory {
 public:
  TrialMemory(Gpu& gpu, const Card& peer) : gpu_(gpu) {
    const Context::Scope scope(gpu.context());
    stream_ = gpu.context().NewStream();
    allocator_.emplace(gpu.context(), stream_.get());
    allocator_->ShareWith(peer);
    address_ = allocator_->Allocate(kTrialBytes);
  }

  ~TrialMemory() {
    const Context::Scope scope(gpu_.context(), std::nothrow);
    allocator_->Free(address_, kTrialBytes);
    gpu_.context().driver().cuStreamSynchronize(stream_.get());
    allocator_.reset();
    stream_.reset();
  }

  // Whether fresh random bytes get from here to there.
  bool Reaches(const TrialMemory& other) const {
    Words sent(kTrialBytes / sizeof(uint64_t));
    std::ranges::generate(sent, std::mt19937_64(std::random_device()()));
    {
      const Context::Scope scope(gpu_.context());
      gpu_.transfers().Write(sent.data(), address_, kTrialBytes);
      gpu_.transfers().Copy(address_, other.gpu_.context(), other.address_, kTrialBytes);
    }
    Words received(sent.size());
    const Context::Scope scope(other.gpu_.context());
    other.gpu_.transfers().Read(other.address_, received.data(), kTrialBytes);
    return received == sent;
  }

 private:
  Gpu& gpu_;
  Owned<CUstream> stream_ = {nullptr, nullptr};
  std::optional<Allocator> allocator_;
  CUdeviceptr address_ = 0;
};

// Empty if there is nothing against it.
std::string FaultOfLink(Gpu& a, Gpu& b) {
  const Card& first = a.context().card();
  const Card& second = b.context().card();
  // There even a trial may write to the wrong memory. NVLink goes past the IOMMU.
  if ((first.IsBehindIommu() || second.IsBehindIommu()) && !first.HasNvlinkTo(second)) {
    return "an IOMMU translates their addresses";
  }
  const TrialMemory here(a, second);
  const TrialMemory there(b, first);
  return here.Reaches(there) && there.Reaches(here) ? "" : "a trial copy lost data";
}

void Share(Gpu& owner, const Gpu& peer) {
  const Context::Scope scope(owner.context());
  owner.allocator().ShareWith(peer.context().card());
}

void CopyThroughHost(Gpu& from, CUdeviceptr source, Gpu& to, CUdeviceptr destination,
                     uint64_t size) {
  const auto staged = std::make_unique_for_overwrite<std::byte[]>(std::min(size, kStagedBytes));
  for (uint64_t start = 0; start < size; start += kStagedBytes) {
    const uint64_t bytes = std::min(kStagedBytes, size - start);
    from.transfers().Read(source + start, staged.get(), bytes);
    const Context::Scope scope(to.context());
    to.transfers().Write(staged.get(), destination + start, bytes);
  }
}

}  // namespace

Link PeerLinks::Between(Gpu& a, Gpu& b) {
  const std::pair<const Gpu*, const Gpu*> pair = std::minmax({&a, &b}, std::less());
  const std::lock_guard lock(mutex_);
  if (const auto known = links_.find(pair); known != links_.end()) return known->second;
  return links_.emplace(pair, Establish(a, b)).first->second;
}

Link PeerLinks::Establish(Gpu& a, Gpu& b) {
  const Card& first = a.context().card();
  const Card& second = b.context().card();
  if (!first.CanAccess(second) || !second.CanAccess(first)) return Link::kNone;
  if (!is_wanted_) return Link::kUntrusted;
  const std::string fault = FaultOfLink(a, b);
  if (fault.empty()) {
    Share(a, b);
    Share(b, a);
    return Link::kDirect;
  }
  if (!std::exchange(has_warned_, true)) {
    std::fprintf(stderr,
                 "tenon: warning: data between the GPUs %s and %s passes through the host, which "
                 "is slower, because %s\n",
                 first.PciAddress().c_str(), second.PciAddress().c_str(), fault.c_str());
  }
  return Link::kUntrusted;
}

void PeerLinks::Copy(Gpu& from, const TenonBinding& source, Gpu& to,
                     const TenonBinding& destination) {
  const Context::Scope scope(from.context());
  if (&from == &to || Between(from, to) == Link::kDirect) {
    from.transfers().Copy(AddressOf(source), to.context(), AddressOf(destination), source.size);
  } else {
    CopyThroughHost(from, AddressOf(source), to, AddressOf(destination), source.size);
  }
}

}  // namespace tenon::plugin::cuda
