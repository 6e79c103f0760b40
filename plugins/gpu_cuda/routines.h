// The claimed ops of one device. Needs its context to be current, and is not thread-safe.
#pragma once

#include <list>
#include <map>

#include "gpu_cuda/allocator.h"
#include "gpu_cuda/libraries.h"
#include "gpu_cuda/transfers.h"

namespace tenon::plugin::cuda {

class Routines {
 public:
  Routines(const Context& context, const Libraries& libraries, Allocator& allocator,
           Transfers& transfers)
      : context_(context), libraries_(libraries), allocator_(allocator), transfers_(transfers) {}

  // For compiling. Returns the bytes of workspace that the op needs, or throws TENON_UNIMPLEMENTED.
  uint64_t Try(const TenonClaim& claim, uint64_t workspace_limit);
  // `bindings` are the claim's, of which the scratch memory has `scratch_bytes`.
  void Launch(const TenonProgram& program, const TenonClaim& claim,
              std::span<const CUdeviceptr> bindings, uint64_t scratch_bytes, CUstream stream);
  void Forget(const TenonProgram& program) { by_program_.erase(&program); }

 private:
  struct Prepared {
    std::vector<int64_t> key;
    std::shared_ptr<Routine> routine;
    std::optional<bool> keeps_nan = {};
  };

  Prepared& Prepare(const TenonClaim& claim, uint64_t workspace_limit);
  bool KeepsNan(const TenonClaim& product, Routine& routine);

  const Context& context_;
  const Libraries& libraries_;
  Allocator& allocator_;
  Transfers& transfers_;
  std::map<const Library*, std::unique_ptr<Session>> sessions_;
  // The newest come first. Preparing may compile a kernel, so equal layers and the first run reuse
  // what the compilation has prepared.
  std::list<Prepared> recent_;
  std::map<const TenonProgram*, std::map<const TenonClaim*, std::shared_ptr<Routine>>> by_program_;
};

// What to ask of core, so that an aligned workspace of that size fits.
inline uint64_t ScratchFor(uint64_t workspace_bytes) {
  return workspace_bytes > 0 ? workspace_bytes + kWorkspaceAlignment : 0;
}

}  // namespace tenon::plugin::cuda
