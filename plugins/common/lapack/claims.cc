#include "common/lapack/claims.h"

#include <algorithm>
#include <iterator>

#include "common/failure.h"
#include "common/lapack/large_stack.h"
#include "common/lapack/limits.h"
#include "common/parallel_for.h"

namespace tenon::plugin {
namespace {

// Up to this size, the library's threads gain less than they lose by competing with the pool's.
constexpr int64_t kMaxSmallElements = 512 * 512;
// A library whose threads cannot be held back may start them beyond this size.
constexpr int64_t kMaxTinyElements = 128 * 128;
constexpr int64_t kMinElementsPerTask = 2048;
// OpenBLAS has buffers for a limited number of callers, which all runs share.
constexpr int64_t kMaxTasks = 32;
constexpr int64_t kMaxTasksOfLaterRuns = 4;

struct Names {
  const char* real;
  const char* complex = real;
};

// By TenonClaimOp.
constexpr Names kRoutines[] = {
    {"getrf"}, {"geqrf"}, {"geqp3"}, {"orgqr", "ungqr"}, {"syevd", "heevd"}, {"gesdd"},
    {"geev"},  {"gees"},  {"gehrd"}, {"sytrd", "hetrd"}, {"potrf"},          {"trsm"},
    {nullptr}, {"gesvd"}, {"gesdd"}, {"syevd", "heevd"},
};

bool IsDouble(int32_t type) { return type == TENON_TYPE_F64 || type == TENON_TYPE_C128; }

std::string RoutineFor(const TenonClaim& claim) {
  const bool is_complex = IsComplex(claim.type);
  const char letter = (is_complex ? "cz" : "sd")[IsDouble(claim.type) ? 1 : 0];
  const Names& names = kRoutines[claim.op];
  return letter + std::string(is_complex ? names.complex : names.real);
}

// Whether each matrix is the work of one thread. If not, the library's threads share each.
bool IsDealtOut(const TenonClaim& claim, const ThreadControls& controls) {
  const int64_t side = claim.flags & TENON_CLAIM_LEFT_SIDE ? claim.rows : claim.columns;
  const int64_t triangle = claim.op == TENON_CLAIM_TRIANGULAR_SOLVE ? side * side : 0;
  const int64_t elements = std::max(claim.rows * claim.columns, triangle);
  return elements <= (controls.set_count ? kMaxSmallElements : kMaxTinyElements);
}

}  // namespace

void Claim(Lapack& lapack, const TenonClaim& claim, TenonClaimTerms& terms) {
  if (claim.op < 0 || claim.op >= std::ssize(kRoutines) || !kRoutines[claim.op].real) {
    throw Failure(TENON_UNIMPLEMENTED, "LAPACK has no routine for it");
  }
  const std::string routine = RoutineFor(claim);
  lapack.Routine(routine);
  if (!FitsInLapack(claim)) {
    // At such a size, core's kernels would take a hundred times as long.
    if (terms.struct_size > offsetof(TenonClaimTerms, forbids_expansion))
      terms.forbids_expansion = 1;
    throw Failure(TENON_OUT_OF_RANGE, "a matrix of " + std::to_string(claim.rows) + " x " +
                                          std::to_string(claim.columns) +
                                          " is too large for LAPACK's " + routine +
                                          ", which counts its sides and workspace in 32 bits");
  }
  terms.column_major = 1;
  if (!NeedsScratch(claim)) return;
  const int element_bytes = (IsDouble(claim.type) ? 8 : 4) * (IsComplex(claim.type) ? 2 : 1);
  terms.scratch_bytes = claim.batch * claim.rows * claim.columns * element_bytes;
}

void ExecuteClaim(const TenonHost& host, Lapack& lapack, const TenonClaim& claim,
                  HostBindings bindings) {
  void* routine = lapack.Routine(RoutineFor(claim));
  const bool is_dealt_out = IsDealtOut(claim, lapack.thread_controls());
  const int64_t wanted =
      is_dealt_out ? claim.batch * claim.rows * claim.columns / kMinElementsPerTask : 1;
  const ThreadCountHold hold(lapack.thread_controls(), /*single_thread=*/is_dealt_out);
  const int64_t most = std::min(claim.batch, hold.is_first() ? kMaxTasks : kMaxTasksOfLaterRuns);
  const int64_t tasks = std::clamp<int64_t>(wanted, 1, most);
  ParallelFor(host, tasks, [&](int64_t task) {
    const int64_t first = claim.batch * task / tasks;
    const int64_t last = claim.batch * (task + 1) / tasks;
    OnLargeStack([&] { Factor(routine, claim, bindings, first, last); });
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
