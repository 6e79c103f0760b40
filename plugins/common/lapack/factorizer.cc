#include "common/lapack/factorizer.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <vector>

namespace tenon::plugin {
namespace {

// Fortran takes everything by reference.
template <typename T>
const void* Reference(const T& value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return value;
  } else {
    return &value;
  }
}

// It also takes the lengths of strings last. Here there are at most four, each of one letter.
template <typename... Arguments>
void CallFortran(void* routine, const Arguments&... arguments) {
  using Function = void(decltype(Reference(arguments))..., size_t, size_t, size_t, size_t);
  reinterpret_cast<Function*>(routine)(Reference(arguments)..., 1, 1, 1, 1);
}

template <typename T>
class Factorizer {
 public:
  Factorizer(void* routine, const TenonClaim& claim, HostBindings bindings)
      : routine_(routine),
        claim_(claim),
        bindings_(bindings),
        m_(static_cast<int>(claim.rows)),
        n_(static_cast<int>(claim.columns)),
        k_(std::min(m_, n_)) {}

  void Run(int64_t first, int64_t last) {
    for (index_ = first; index_ < last; ++index_) {
      if (!Factor()) FillWithNans();
    }
  }

 private:
  using Real = decltype(std::abs(T()));
  using Complex = std::complex<Real>;
  static constexpr bool kIsComplex = std::is_same_v<T, Complex>;

  bool Has(int flag) const { return (claim_.flags & flag) != 0; }
  char Triangle() const { return Has(TENON_CLAIM_LOWER) ? 'L' : 'U'; }
  char Job(int flag) const { return Has(flag) ? 'V' : 'N'; }
  bool IsInTriangle(int row, int column) const {
    return Has(TENON_CLAIM_LOWER) ? row >= column : row <= column;
  }

  // The part of a binding that belongs to the matrix at hand.
  template <typename Element = T>
  std::span<Element> Part(size_t binding) const {
    const size_t count = bindings_[binding].size() / sizeof(Element) / claim_.batch;
    return {reinterpret_cast<Element*>(bindings_[binding].data()) + index_ * count, count};
  }

  template <typename Element = T>
  Element* At(size_t binding) const {
    return Part<Element>(binding).data();
  }

  template <typename Element = T>
  Element* Copy(size_t from, size_t to) const {
    std::ranges::copy(Part<Element>(from), At<Element>(to));
    return At<Element>(to);
  }

  T* CopyToScratch() const { return Copy(0, bindings_.size() - 1); }

  static bool IsFiniteNumber(T x) {
    return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
  }

  // Routines that iterate may hang or stop the process on other input.
  bool IsFinite(bool triangle_alone = false) const {
    const T* element = At(0);
    for (int column = 0; column < n_; ++column) {
      for (int row = 0; row < m_; ++row, ++element) {
        if (!IsFiniteNumber(*element) && (!triangle_alone || IsInTriangle(row, column)))
          return false;
      }
    }
    return true;
  }

  void FillWithNans() const {
    const bool pivots = claim_.op == TENON_CLAIM_PIVOTED_QR;
    const size_t operand_count = pivots || claim_.op == TENON_CLAIM_HOUSEHOLDER_PRODUCT ? 2 : 1;
    for (size_t result = operand_count; result + 1 < bindings_.size(); ++result) {
      std::ranges::fill(Part<Real>(result), std::numeric_limits<Real>::quiet_NaN());
    }
    if (pivots) std::iota(At<int>(3), At<int>(3) + n_, 1);
  }

  // Calls the routine, and returns whether it succeeded.
  template <typename... Arguments>
  bool Call(const Arguments&... arguments) const {
    int info = 0;
    CallFortran(routine_, arguments..., &info);
    return info == 0;
  }

  // Has `call` pass a workspace and its length to Call. The first matrix asks how long it must be.
  template <typename Caller>
  bool WithWorkspace(const Caller& call) {
    if (work_.empty()) {
      T wanted = 0;
      if (!call(&wanted, -1)) return false;
      // The answer is a float, which may have been rounded down.
      const double length = std::real(wanted) * (1 + 1e-6) + 1;
      // For the QR of a very wide matrix it may also have overflowed, but then little is needed.
      const bool is_qr = claim_.op == TENON_CLAIM_QR || claim_.op == TENON_CLAIM_PIVOTED_QR;
      const double least = is_qr ? 3.0 * n_ + 1 : 1;
      work_.resize(static_cast<size_t>(std::clamp<double>(length, least, INT32_MAX)));
    }
    return call(work_.data(), static_cast<int>(work_.size()));
  }

  // For routines whose last arguments are the workspace and its length.
  template <typename... Arguments>
  bool CallWithWorkspace(const Arguments&... arguments) {
    return WithWorkspace([&](T* work, int length) { return Call(arguments..., work, length); });
  }

  template <typename Element>
  static Element* Room(std::vector<Element>& vector, int64_t count) {
    vector.resize(count);
    return vector.data();
  }

  bool Factor() {
    switch (static_cast<TenonClaimOp>(claim_.op)) {
      case TENON_CLAIM_LU:
        return Lu();
      case TENON_CLAIM_QR:
        return CallWithWorkspace(m_, n_, Copy(0, 1), m_, At(2));
      case TENON_CLAIM_PIVOTED_QR:
        return IsFinite() && PivotedQr();
      case TENON_CLAIM_HOUSEHOLDER_PRODUCT:
        return std::ranges::all_of(Part(1), IsFiniteNumber) &&
               CallWithWorkspace(m_, n_, static_cast<int>(claim_.reflectors), Copy(0, 2), m_,
                                 At(1));
      case TENON_CLAIM_EIGH:
      case TENON_CLAIM_EIGH_BY_REDUCTION:
        return IsFinite(/*triangle_alone=*/true) && Eigh();
      case TENON_CLAIM_SVD:
      case TENON_CLAIM_SVD_BY_QR:
      case TENON_CLAIM_SVD_BY_DIVISION:
        return IsFinite() && Svd();
      case TENON_CLAIM_EIG:
        return IsFinite() && Eig();
      case TENON_CLAIM_SCHUR:
        return IsFinite() && Schur();
      case TENON_CLAIM_HESSENBERG:
        return CallWithWorkspace(n_, 1, n_, Copy(0, 1), n_, At(2));
      case TENON_CLAIM_TRIDIAGONAL:
        return CallWithWorkspace(Triangle(), n_, Copy(0, 1), n_, At<Real>(2), At<Real>(3), At(4));
      case TENON_CLAIM_CHOLESKY:
        return Cholesky();
      case TENON_CLAIM_TRIANGULAR_SOLVE:
        return TriangularSolve();
      default:
        return false;
    }
  }

  // A singular matrix has its factors too.
  bool Lu() {
    int* pivots = At<int>(2);
    int* permutation = At<int>(3);
    Call(m_, n_, Copy(0, 1), m_, pivots);
    std::iota(permutation, permutation + m_, 0);
    for (int row = 0; row < k_; ++row) {
      pivots[row] = std::clamp(pivots[row] - 1, row, m_ - 1);
      std::swap(permutation[row], permutation[pivots[row]]);
    }
    return true;
  }

  bool PivotedQr() {
    T* a = Copy(0, 2);
    int* order = Copy<int>(1, 3);
    if constexpr (kIsComplex) {
      return WithWorkspace([&](T* work, int length) {
        return Call(m_, n_, a, m_, order, At(4), work, length, Room(reals_, 2 * n_));
      });
    } else {
      return CallWithWorkspace(m_, n_, a, m_, order, At(4));
    }
  }

  bool Eigh() {
    T* a = Copy(0, 1);
    const char job = Has(TENON_CLAIM_VALUES_ALONE) ? 'N' : 'V';
    const int integer_count = 3 + 5 * n_;
    int* integers = Room(integers_, integer_count);
    return WithWorkspace([&](T* work, int length) {
      if constexpr (kIsComplex) {
        const int real_count = 1 + 5 * n_ + 2 * n_ * n_;
        return Call(job, Triangle(), n_, a, n_, At<Real>(2), work, length, Room(reals_, real_count),
                    real_count, integers, integer_count);
      } else {
        return Call(job, Triangle(), n_, a, n_, At(2), work, length, integers, integer_count);
      }
    });
  }

  bool Svd() {
    T* a = CopyToScratch();
    const bool vectors = Has(TENON_CLAIM_VECTORS);
    const char job = !vectors ? 'N' : Has(TENON_CLAIM_FULL) ? 'A' : 'S';
    T* u = vectors ? At(2) : nullptr;
    T* vh = vectors ? At(3) : nullptr;
    const int vh_rows = job == 'A' ? n_ : k_;
    const int64_t k = k_;
    if (claim_.op == TENON_CLAIM_SVD_BY_QR) {
      return WithWorkspace([&](T* work, int length) {
        if constexpr (kIsComplex) {
          return Call(job, job, m_, n_, a, m_, At<Real>(1), u, m_, vh, vh_rows, work, length,
                      Room(reals_, 5 * k));
        } else {
          return Call(job, job, m_, n_, a, m_, At(1), u, m_, vh, vh_rows, work, length);
        }
      });
    }
    int* integers = Room(integers_, 8 * k);
    return WithWorkspace([&](T* work, int length) {
      if constexpr (kIsComplex) {
        const int64_t rows = vectors ? std::max(5 * k + 5, 2 * (std::max(m_, n_) + k) + 1) : 7;
        return Call(job, m_, n_, a, m_, At<Real>(1), u, m_, vh, vh_rows, work, length,
                    Room(reals_, rows * k), integers);
      } else {
        return Call(job, m_, n_, a, m_, At(1), u, m_, vh, vh_rows, work, length, integers);
      }
    });
  }

  bool Eig() {
    T* a = CopyToScratch();
    const char left_job = Job(TENON_CLAIM_LEFT_VECTORS);
    const char right_job = Job(TENON_CLAIM_VECTORS);
    Complex* values = At<Complex>(1);
    Complex* left = left_job == 'V' ? At<Complex>(2) : nullptr;
    Complex* right = right_job == 'V' ? At<Complex>(left ? 3 : 2) : nullptr;
    if constexpr (kIsComplex) {
      return WithWorkspace([&](T* work, int length) {
        return Call(left_job, right_job, n_, a, n_, values, left, n_, right, n_, work, length,
                    Room(reals_, 2 * n_));
      });
    } else {
      const int64_t matrix = int64_t{n_} * n_;
      Real* re = Room(reals_, 2 * n_ + (left ? matrix : 0) + (right ? matrix : 0));
      Real* im = re + n_;
      Real* packed_left = im + n_;
      Real* packed_right = packed_left + (left ? matrix : 0);
      if (!CallWithWorkspace(left_job, right_job, n_, a, n_, re, im, packed_left, n_, packed_right,
                             n_)) {
        return false;
      }
      for (int i = 0; i < n_; ++i) values[i] = {re[i], im[i]};
      if (left) UnpackVectors(im, packed_left, left);
      if (right) UnpackVectors(im, packed_right, right);
      return true;
    }
  }

  // A conjugate pair of vectors comes as one column of real parts and one of imaginary parts.
  void UnpackVectors(const Real* imaginary_values, const Real* packed, Complex* vectors) const {
    for (int64_t column = 0; column < n_;) {
      const bool is_pair = imaginary_values[column] != 0 && column + 1 < n_;
      for (int64_t i = column * n_; i < (column + 1) * n_; ++i) {
        vectors[i] = {packed[i], is_pair ? packed[i + n_] : 0};
        if (is_pair) vectors[i + n_] = std::conj(vectors[i]);
      }
      column += is_pair ? 2 : 1;
    }
  }

  bool Schur() {
    T* a = Copy(0, 1);
    const char job = Job(TENON_CLAIM_VECTORS);
    T* vectors = job == 'V' ? At(2) : nullptr;
    Real* values = Room(reals_, 3 * n_);  // Two parts of each, and a workspace.
    int sorted_count = 0;
    return WithWorkspace([&](T* work, int length) {
      if constexpr (kIsComplex) {
        return Call(job, 'N', nullptr, n_, a, n_, &sorted_count, values, vectors, n_, work, length,
                    values + 2 * n_, nullptr);
      } else {
        return Call(job, 'N', nullptr, n_, a, n_, &sorted_count, values, values + n_, vectors, n_,
                    work, length, nullptr);
      }
    });
  }

  bool Cholesky() {
    T* a = Copy(0, 1);
    // Not every library reports a NaN, but any ends up in the last pivot.
    if (!Call(Triangle(), n_, a, n_) || !(std::real(Part(1).back()) > 0)) return false;
    for (int column = 0; column < n_; ++column) {
      for (int row = 0; row < n_; ++row, ++a) {
        if (!IsInTriangle(row, column)) *a = 0;
      }
    }
    return true;
  }

  bool TriangularSolve() {
    const bool left = Has(TENON_CLAIM_LEFT_SIDE);
    const char transposition = Has(TENON_CLAIM_ADJOINT)     ? 'C'
                               : Has(TENON_CLAIM_TRANSPOSE) ? 'T'
                                                            : 'N';
    CallFortran(routine_, left ? 'L' : 'R', Triangle(), transposition,
                Has(TENON_CLAIM_UNIT_DIAGONAL) ? 'U' : 'N', m_, n_, T(1), At(0), left ? m_ : n_,
                Copy(1, 2), m_);
    return true;
  }

  void* const routine_;
  const TenonClaim& claim_;
  const HostBindings bindings_;
  const int m_;
  const int n_;
  const int k_;
  int64_t index_ = 0;
  std::vector<T> work_;
  std::vector<Real> reals_;
  std::vector<int> integers_;
};

}  // namespace

void Factor(void* routine, const TenonClaim& claim, HostBindings bindings, int64_t first,
            int64_t last) {
  switch (claim.type) {
    case TENON_TYPE_F32:
      return Factorizer<float>(routine, claim, bindings).Run(first, last);
    case TENON_TYPE_F64:
      return Factorizer<double>(routine, claim, bindings).Run(first, last);
    case TENON_TYPE_C64:
      return Factorizer<std::complex<float>>(routine, claim, bindings).Run(first, last);
    default:
      return Factorizer<std::complex<double>>(routine, claim, bindings).Run(first, last);
  }
}

}  // namespace tenon::plugin
