#include "gpu_cuda/libraries.h"

#include "common/lapack/claims.h"

namespace tenon::plugin::cuda {

Libraries::Libraries(const TenonHost& host, const std::optional<Driver>& driver)
    : lapack_(host.option(&host, "lapack")) {
  for (const auto make : {NewCublasLt, NewCudnn, NewCufft, NewCusolver}) {
    if (std::unique_ptr<Library> library = make(host, driver))
      libraries_.push_back(std::move(library));
  }
}

void Libraries::AddAsker(const std::string& target) {
  for (const auto& library : libraries_) library->AddAsker(target);
}

uint64_t Libraries::ops() const {
  uint64_t ops = kOpsWithoutKernels;
  for (const auto& library : libraries_) ops |= library->facts().ops;
  return ops;
}

Library* Libraries::For(int32_t op) const {
  for (const auto& library : libraries_) {
    if ((library->facts().ops >> op & 1) != 0) return library.get();
  }
  return nullptr;
}

}  // namespace tenon::plugin::cuda
