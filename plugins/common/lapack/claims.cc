#include "common/lapack/claims.h"

#include <algorithm>
#include <iterator>

#include "common/failure.h"
#include "common/parallel_for.h"

namespace tenon::plugin {
namespace {

// LAPACK counts in 32 bits, also its workspace, which may be several times a matrix.
constexpr double kMaxElements = 1 << 28;
// Larger matrices are left to the library's own threads.
constexpr int64_t kMaxSharedElements = 128 * 128;
constexpr int64_t kMinElementsPerTask = 2048;
// OpenBLAS has buffers for a limited number of callers.
constexpr int64_t kMaxTasks = 32;

struct Names {
  const char* real;
  const char* complex = real;
};

// By TenonClaimOp.
constexpr Names kRoutines[] = {
    {"getrf"}, {"geqrf"}, {"geqp3"}, {"orgqr", "ungqr"}, {"syevd", "heevd"}, {"gesdd"},
    {"geev"},  {"gees"},  {"gehrd"}, {"sytrd", "hetrd"}, {"potrf"},          {"trsm"},
};

bool IsComplex(int32_t type) { return type == TENON_TYPE_C64 || type == TENON_TYPE_C128; }
bool IsDouble(int32_t type) { return type == TENON_TYPE_F64 || type == TENON_TYPE_C128; }

void* RoutineFor(Lapack& lapack, const TenonClaim& claim) {
  const bool is_complex = IsComplex(claim.type);
  const char letter = (is_complex ? "cz" : "sd")[IsDouble(claim.type) ? 1 : 0];
  const Names& names = kRoutines[claim.op];
  return lapack.Routine(letter + std::string(is_complex ? names.complex : names.real));
}

double LargestMatrix(const TenonClaim& claim) {
  const auto m = static_cast<double>(claim.rows);
  const auto n = static_cast<double>(claim.columns);
  if (claim.op == TENON_CLAIM_TRIANGULAR_SOLVE) {
    return std::max(m, n) * (claim.flags & TENON_CLAIM_LEFT_SIDE ? m : n);
  }
  const bool is_full = (claim.flags & TENON_CLAIM_FULL) && (claim.flags & TENON_CLAIM_VECTORS);
  return std::max(m, n) * (is_full ? std::max(m, n) : std::min(m, n));
}

}  // namespace

void Claim(Lapack& lapack, const TenonClaim& claim, TenonClaimTerms& terms) {
  if (claim.op < 0 || claim.op >= std::ssize(kRoutines)) {
    throw Failure(TENON_UNIMPLEMENTED, "LAPACK has no routine for it");
  }
  if (LargestMatrix(claim) > kMaxElements) {
    throw Failure(TENON_UNIMPLEMENTED, "a matrix of over 2^28 elements is too large for LAPACK");
  }
  RoutineFor(lapack, claim);
  terms.column_major = 1;
  if (!NeedsScratch(claim)) return;
  const int element_bytes = (IsDouble(claim.type) ? 8 : 4) * (IsComplex(claim.type) ? 2 : 1);
  terms.scratch_bytes = claim.batch * claim.rows * claim.columns * element_bytes;
}

void ExecuteClaim(const TenonHost& host, Lapack& lapack, const TenonClaim& claim,
                  HostBindings bindings) {
  void* routine = RoutineFor(lapack, claim);
  const int64_t elements = claim.rows * claim.columns;
  const int64_t wanted =
      elements > kMaxSharedElements ? 1 : claim.batch * elements / kMinElementsPerTask;
  const int64_t tasks = std::clamp<int64_t>(wanted, 1, std::min(claim.batch, kMaxTasks));
  ParallelFor(host, tasks, [&](int64_t task) {
    Factor(routine, claim, bindings, claim.batch * task / tasks, claim.batch * (task + 1) / tasks);
  });
}

void ExecuteClaimOnCopies(const TenonHost& host, Lapack& lapack, const TenonSegment& segment,
                          const TenonCommand& command,
                          const std::function<void(const TenonBinding&, void*)>& read,
                          const std::function<void(const void*, const TenonBinding&)>& write) {
  const auto slot = [&](size_t i) { return segment.slots[command.slots[i]]; };
  std::vector<std::vector<std::byte>> copies;
  for (size_t i = 0; i < command.slot_count; ++i) copies.emplace_back(slot(i).size);
  // The slots are the matrices, the results and the scratch memory.
  read(slot(0), copies[0].data());
  const std::vector<std::span<std::byte>> bindings(copies.begin(), copies.end());
  ExecuteClaim(host, lapack, *segment.claims[command.kernel], bindings);
  for (size_t i = 1; i + 1 < command.slot_count; ++i) write(copies[i].data(), slot(i));
}

}  // namespace tenon::plugin
