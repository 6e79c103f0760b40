// cuSOLVER's handle, and the checks of its dense routines.
#include <cusolverDn.h>

#include <algorithm>

#include "cusolver/factorizations.h"
#include "library.h"

struct cusolverDnContext {  // NOLINT(readability-identifier-naming)
  CUcontext context;
  CUstream stream = nullptr;
};

namespace cuda_standin::solver {
namespace {

void RequireValid(bool condition, const char* message) {
  RefuseUnless(condition, CUSOLVER_STATUS_INVALID_VALUE, message);
}

void RequireCurrent(cusolverDnHandle_t handle) {
  RefuseUnless(
      handle != nullptr && handle->context == CurrentContextOr(CUSOLVER_STATUS_NOT_INITIALIZED),
      CUSOLVER_STATUS_NOT_INITIALIZED, "the handle is null or of another context");
}

// A matrix in device memory.
struct Stored {
  cudaDataType type;
  const void* data;
  int rows;
  int columns;
  int leading = rows;

  void Check() const {
    RequireValid(rows > 0 && columns > 0 && leading >= rows,
                 "a size or a leading dimension is too small");
    RequireValid(data != nullptr && Address(data) % BytesOf(type) == 0,
                 "an array is null or misaligned");
  }

  // The rest is for deferred work.
  template <typename Visit>
  void ForEachElement(const Visit& visit) const {
    std::byte* first = Resolve(
        Address(data), (static_cast<size_t>(leading) * (columns - 1) + rows) * BytesOf(type));
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i)
        visit(i, j, first + (static_cast<size_t>(leading) * j + i) * BytesOf(type));
    }
  }
  Matrix Load() const {
    Matrix matrix(rows, columns);
    ForEachElement(
        [&](int i, int j, const std::byte* at) { matrix(i, j) = ReadComplex(at, type); });
    return matrix;
  }
  void Store(Matrix matrix) const {
    ForEachElement([&](int i, int j, std::byte* at) { WriteComplex(at, type, matrix(i, j)); });
  }
  void Spoil() const {
    ForEachElement([&](int, int, std::byte* at) { std::memset(at, kPoison, BytesOf(type)); });
  }
};

int WorkCount(int m, int n) { return 3 * (m + n); }

// One call of a routine, whichever its type.
struct Call {
  const char* function;
  cusolverDnHandle_t handle;
  cudaDataType type;

  cudaDataType real() const {
    return type == CUDA_C_32F ? CUDA_R_32F : type == CUDA_C_64F ? CUDA_R_64F : type;
  }

  cusolverStatus_t SizeWork(int m, int n, int leading, int* count) const {
    return CallOfLibrary<cusolverStatus_t>(function, [&] {
      RequireCurrent(handle);
      RequireValid(m > 0 && n > 0 && leading >= m && count != nullptr,
                   "a size is too small, or the pointer is null");
      *count = WorkCount(m, n);
    });
  }

  // `compute` returns the info, and the first array is the matrix. The library may wait for its
  // stream, and so cannot be captured.
  cusolverStatus_t Run(bool is_valid, const std::vector<Stored>& arrays, void* work, int work_count,
                       int* info, const std::function<int()>& compute) const {
    return CallOfLibrary<cusolverStatus_t>(function, [&] {
      RequireCurrent(handle);
      RequireValid(is_valid, "a mode is unknown, or the sizes do not suit the routine");
      for (const Stored& array : arrays) array.Check();
      const Stored workspace = {type, work, WorkCount(arrays[0].rows, arrays[0].columns), 1};
      const Stored status = {CUDA_R_32I, info, 1, 1};
      RequireValid(work_count >= workspace.rows, "the workspace is too small");
      workspace.Check();
      status.Check();
      const auto run = [=] {
        workspace.Spoil();
        WriteNumber(Resolve(Address(status.data), sizeof(int)), CUDA_R_32I, compute());
      };
      RefuseUnless(EnqueueKernel(handle->stream, function, run) == CUDA_SUCCESS &&
                       cuStreamSynchronize(handle->stream) == CUDA_SUCCESS,
                   CUSOLVER_STATUS_EXECUTION_FAILED, "the driver refused the launch or the wait");
    });
  }

  static bool IsTriangle(cublasFillMode_t mode) {
    return mode == CUBLAS_FILL_MODE_LOWER || mode == CUBLAS_FILL_MODE_UPPER;
  }
  static Matrix AsLower(Matrix matrix, cublasFillMode_t mode) {
    return mode == CUBLAS_FILL_MODE_LOWER ? matrix : matrix.Adjoint();
  }

  cusolverStatus_t Potrf(cublasFillMode_t mode, const Stored& a, void* work, int count,
                         int* info) const {
    return Run(IsTriangle(mode), {a}, work, count, info, [=] {
      Matrix matrix = AsLower(a.Load(), mode);
      const int status = Cholesky(matrix);
      a.Store(AsLower(matrix, mode));
      return status;
    });
  }

  cusolverStatus_t Getrf(const Stored& a, void* work, const int* pivots, int* info) const {
    const Stored rows = {CUDA_R_32I, pivots, std::min(a.rows, a.columns), 1};
    return Run(true, {a, rows}, work, WorkCount(a.rows, a.columns), info, [=] {
      Matrix matrix = a.Load();
      std::vector<int> chosen;
      const int status = Lu(matrix, chosen);
      a.Store(matrix);
      rows.ForEachElement(
          [&](int i, int, std::byte* at) { WriteNumber(at, rows.type, chosen[i]); });
      return status;
    });
  }

  cusolverStatus_t Geqrf(const Stored& a, const void* tau, void* work, int count, int* info) const {
    const Stored scales = {type, tau, std::min(a.rows, a.columns), 1};
    return Run(true, {a, scales}, work, count, info, [=] {
      Matrix matrix = a.Load();
      scales.Store(Qr(matrix));
      a.Store(matrix);
      return 0;
    });
  }

  cusolverStatus_t Orgqr(const Stored& a, int k, const void* tau, void* work, int count,
                         int* info) const {
    const Stored scales = {type, tau, k, 1};
    return Run(a.rows >= a.columns && a.columns >= k, {a, scales}, work, count, info, [=] {
      Matrix reflectors = a.Load();
      Matrix loaded = scales.Load();
      a.Store(MultiplyReflectors(reflectors, loaded, a.columns));
      return 0;
    });
  }

  cusolverStatus_t Syevd(cusolverEigMode_t job, cublasFillMode_t mode, const Stored& a,
                         const void* w, void* work, int count, int* info) const {
    const Stored values = {real(), w, a.rows, 1};
    return Run(IsTriangle(mode) && job <= CUSOLVER_EIG_MODE_VECTOR, {a, values}, work, count, info,
               [=] {
                 Matrix matrix = AsLower(a.Load(), mode);
                 Matrix found(a.rows, 1);
                 const int status = Eigh(matrix, found);
                 values.Store(found);
                 a.Store(matrix);
                 if (job == CUSOLVER_EIG_MODE_NOVECTOR) a.Spoil();
                 return status;
               });
  }

  // Both jobs must be the same, and none may overwrite the matrix with vectors.
  cusolverStatus_t Gesvd(int job, int other_job, const Stored& a, const void* s, const void* u,
                         int ldu, const void* vh, int ldvh, void* work, int count,
                         int* info) const {
    std::vector<Stored> arrays = {a, {real(), s, a.columns, 1}};
    if (job != 'N')
      arrays.insert(arrays.end(), {{type, u, a.rows, job == 'A' ? a.rows : a.columns, ldu},
                                   {type, vh, a.columns, a.columns, ldvh}});
    const bool is_valid = job == other_job && (job == 'N' || job == 'S' || job == 'A') &&
                          a.rows >= a.columns && ldu >= a.rows && ldvh >= a.columns;
    return Run(is_valid, arrays, work, count, info, [=] {
      Matrix matrix = a.Load();
      std::vector<Matrix> found = {
          {a.columns, 1}, {a.rows, job == 'A' ? a.rows : a.columns}, {a.columns, a.columns}};
      const int status = Svd(matrix, found[0], found[1], found[2]);
      for (size_t i = 1; i < arrays.size(); ++i) arrays[i].Store(found[i - 1]);
      a.Spoil();
      return status;
    });
  }
};

}  // namespace
}  // namespace cuda_standin::solver

using namespace cuda_standin;
using namespace cuda_standin::solver;

cusolverStatus_t cusolverGetVersion(int* version) {
  return CallOfLibrary<cusolverStatus_t>(__func__, [&] { *version = CUSOLVER_VERSION; });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return CallOfLibrary<cusolverStatus_t>(__func__, [&] {
    *handle = new cusolverDnContext{CurrentContextOr(CUSOLVER_STATUS_NOT_INITIALIZED)};
  });
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return CallOfLibrary<cusolverStatus_t>(__func__, [&] { delete handle; });
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return CallOfLibrary<cusolverStatus_t>(__func__, [&] {
    RequireCurrent(handle);
    handle->stream = stream;
  });
}

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses, readability-non-const-parameter, readability-named-parameter)
#define ENTRY(letter, name, ...) cusolverStatus_t cusolverDn##letter##name(cusolverDnHandle_t handle, __VA_ARGS__)
#define CALL(type) return Call{__func__, handle, type}
#define ROUTINES(L, type, T, Real, orgqr, syevd) \
  ENTRY(L, potrf_bufferSize, cublasFillMode_t, int n, T*, int lda, int* count) { CALL(type).SizeWork(n, n, lda, count); } \
  ENTRY(L, getrf_bufferSize, int m, int n, T*, int lda, int* count) { CALL(type).SizeWork(m, n, lda, count); } \
  ENTRY(L, geqrf_bufferSize, int m, int n, T*, int lda, int* count) { CALL(type).SizeWork(m, n, lda, count); } \
  ENTRY(L, gesvd_bufferSize, int m, int n, int* count) { CALL(type).SizeWork(m, n, m, count); } \
  ENTRY(L, orgqr##_bufferSize, int m, int n, int, const T*, int lda, const T*, int* count) { \
    CALL(type).SizeWork(m, n, lda, count); } \
  ENTRY(L, syevd##_bufferSize, cusolverEigMode_t, cublasFillMode_t, int n, const T*, int lda, const Real*, int* count) { \
    CALL(type).SizeWork(n, n, lda, count); } \
  ENTRY(L, potrf, cublasFillMode_t mode, int n, T* a, int lda, T* work, int count, int* info) { \
    CALL(type).Potrf(mode, {type, a, n, n, lda}, work, count, info); } \
  ENTRY(L, getrf, int m, int n, T* a, int lda, T* work, int* pivots, int* info) { \
    CALL(type).Getrf({type, a, m, n, lda}, work, pivots, info); } \
  ENTRY(L, geqrf, int m, int n, T* a, int lda, T* tau, T* work, int count, int* info) { \
    CALL(type).Geqrf({type, a, m, n, lda}, tau, work, count, info); } \
  ENTRY(L, orgqr, int m, int n, int k, T* a, int lda, const T* tau, T* work, int count, int* info) { \
    CALL(type).Orgqr({type, a, m, n, lda}, k, tau, work, count, info); } \
  ENTRY(L, syevd, cusolverEigMode_t job, cublasFillMode_t mode, int n, T* a, int lda, Real* w, T* work, \
        int count, int* info) { CALL(type).Syevd(job, mode, {type, a, n, n, lda}, w, work, count, info); } \
  ENTRY(L, gesvd, signed char job, signed char other_job, int m, int n, T* a, int lda, Real* s, T* u, \
        int ldu, T* vh, int ldvh, T* work, int count, Real*, int* info) { \
    CALL(type).Gesvd(job, other_job, {type, a, m, n, lda}, s, u, ldu, vh, ldvh, work, count, info); }

ROUTINES(S, CUDA_R_32F, float, float, orgqr, syevd)
ROUTINES(D, CUDA_R_64F, double, double, orgqr, syevd)
ROUTINES(C, CUDA_C_32F, cuComplex, float, ungqr, heevd)
ROUTINES(Z, CUDA_C_64F, cuDoubleComplex, double, ungqr, heevd)
// NOLINTEND(bugprone-macro-parentheses, readability-non-const-parameter, readability-named-parameter)
// clang-format on
