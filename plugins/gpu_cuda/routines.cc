#include "gpu_cuda/routines.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace tenon::plugin::cuda {
namespace {

constexpr size_t kMostRecent = 64;

std::vector<int64_t> KeyOf(const TenonClaim& claim) {
  std::vector<int64_t> key = {claim.op,         claim.type,  claim.rhs_type, claim.result_type,
                              claim.flags,      claim.batch, claim.rows,     claim.columns,
                              claim.reflectors, claim.depth};
  const auto append = [&]<typename Part>(const Part& part) {
    const auto words = std::bit_cast<std::array<int64_t, sizeof(Part) / sizeof(int64_t)>>(part);
    key.insert(key.end(), words.begin(), words.end());
  };
  append(claim.lhs);
  append(claim.rhs);
  append(claim.convolution);
  append(claim.fft);
  return key;
}

// Whether the bytes begin with a NaN.
bool IsNan(int32_t type, uint64_t bytes) {
  const int fraction_bits = type == TENON_TYPE_BF16  ? 7
                            : type == TENON_TYPE_F16 ? 10
                            : type == TENON_TYPE_F32 ? 23
                                                     : 52;
  const uint64_t magnitude_mask = (uint64_t{1} << (8 * BytesOf(type) - 1)) - 1;
  return (bytes & magnitude_mask) > magnitude_mask >> fraction_bits << fraction_bits;
}

}  // namespace

Routines::Prepared& Routines::Prepare(const TenonClaim& claim, uint64_t workspace_limit) {
  std::vector<int64_t> key = KeyOf(claim);
  const auto found = std::ranges::find_if(recent_, [&](const Prepared& each) {
    return each.key == key && each.routine->workspace_bytes() <= workspace_limit;
  });
  if (found != recent_.end()) return *found;
  Library& library = *libraries_.For(claim.op);
  library.Require();
  std::unique_ptr<Session>& session = sessions_[&library];
  if (!session) session = library.NewSession(context_);
  recent_.push_front({std::move(key), session->Prepare(claim, workspace_limit)});
  if (recent_.size() > kMostRecent) recent_.pop_back();
  return recent_.front();
}

// NVIDIA does not say what a fused ReLU makes of a NaN, and its kernels differ. So this runs the
// very routine once, on operands whose bytes are NaNs in every format.
bool Routines::KeepsNan(const TenonClaim& product, Routine& routine) {
  const Driver& driver = context_.driver();
  const ProductBytes bytes = BytesOfProduct(product);
  const uint64_t operand_bytes = AlignedForWorkspace(std::max(bytes.operand, bytes.result));
  const uint64_t size = operand_bytes + bytes.result + ScratchFor(routine.workspace_bytes());
  const Owned<CUstream> stream = context_.NewStream();
  const CUdeviceptr operands = allocator_.Allocate(size);
  const std::shared_ptr<void> release(nullptr, [&](void*) {
    driver.cuStreamSynchronize(stream.get());
    allocator_.Free(operands, size);
  });
  const CUdeviceptr result = operands + operand_bytes;
  std::vector<CUdeviceptr> arrays(
      2 + Has(product, TENON_CLAIM_BIAS) + Has(product, TENON_CLAIM_RESIDUAL), operands);
  arrays.push_back(result);
  driver.Check(driver.cuMemsetD8Async(operands, 0xFF, operand_bytes, stream.get()), "fill memory");
  routine.Launch(arrays, AlignedForWorkspace(result + bytes.result), stream.get());
  driver.Check(driver.cuStreamSynchronize(stream.get()), "try a library's ReLU");
  uint64_t first = 0;
  transfers_.Read(result, &first, BytesOf(product.result_type));
  return IsNan(product.result_type, first);
}

uint64_t Routines::Try(const TenonClaim& claim, uint64_t workspace_limit) {
  Prepared& prepared = Prepare(claim, workspace_limit);
  if (Has(claim, TENON_CLAIM_RELU)) {
    if (!prepared.keeps_nan) prepared.keeps_nan = KeepsNan(claim, *prepared.routine);
    DeclineUnless(*prepared.keeps_nan, "the library's ReLU loses a NaN");
  }
  return prepared.routine->workspace_bytes();
}

void Routines::Launch(const TenonProgram& program, const TenonClaim& claim,
                      std::span<const CUdeviceptr> bindings, uint64_t scratch_bytes,
                      CUstream stream) {
  const uint64_t room = scratch_bytes - std::min(scratch_bytes, kWorkspaceAlignment);
  std::shared_ptr<Routine>& routine = by_program_[&program][&claim];
  if (!routine) routine = Prepare(claim, room).routine;
  if (routine->workspace_bytes() > room) {
    throw Failure(TENON_FAILED_PRECONDITION,
                  "the library needs more scratch memory than when the program was compiled");
  }
  routine->Launch(bindings.first(bindings.size() - 1),
                  room > 0 ? AlignedForWorkspace(bindings.back()) : 0, stream);
}

}  // namespace tenon::plugin::cuda
