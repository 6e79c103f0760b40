#include "cusolver/factorizations.h"

#include <algorithm>

namespace cuda_standin::solver {
namespace {

constexpr int kMostSweeps = 60;

Matrix Identity(int rows, int columns) {
  Matrix identity(rows, columns);
  for (int i = 0; i < std::min(rows, columns); ++i) identity(i, i) = 1;
  return identity;
}

// Multiplies the columns of `a` from `first` on by I - tau v v^H, where v is reflector k.
void Reflect(Matrix& reflectors, int k, Complex tau, Matrix& a, int first) {
  for (int column = first; column < a.columns; ++column) {
    Complex sum = a(k, column);
    for (int i = k + 1; i < a.rows; ++i) sum += std::conj(reflectors(i, k)) * a(i, column);
    a(k, column) -= tau * sum;
    for (int i = k + 1; i < a.rows; ++i) a(i, column) -= tau * sum * reflectors(i, k);
  }
}

Complex InnerProduct(Matrix& a, int p, int q) {
  Complex sum = 0;
  for (int i = 0; i < a.rows; ++i) sum += std::conj(a(i, p)) * a(i, q);
  return sum;
}

// Hestenes' method: rotates pairs of columns of both until those of `a` are orthogonal.
bool Orthogonalize(Matrix& a, Matrix& v) {
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool is_done = true;
    for (int pair = 0; pair < a.columns * a.columns; ++pair) {
      const int p = pair / a.columns, q = pair % a.columns;
      if (p >= q) continue;
      const double pp = InnerProduct(a, p, p).real(), qq = InnerProduct(a, q, q).real();
      const Complex pq = InnerProduct(a, p, q);
      if (!std::isfinite(std::abs(pq))) return false;
      if (std::abs(pq) <= 1e-15 * std::sqrt(pp * qq) || std::min(pp, qq) < 1e-60 * std::max(pp, qq))
        continue;
      is_done = false;
      const double zeta = (qq - pp) / (2 * std::abs(pq));
      const double t = std::copysign(1.0, zeta) / (std::abs(zeta) + std::hypot(1.0, zeta));
      const double c = 1 / std::hypot(1.0, t);
      const Complex s = c * t * pq / std::abs(pq);
      for (Matrix* m : {&a, &v}) {
        for (int i = 0; i < m->rows; ++i) {
          const Complex x = (*m)(i, p), y = (*m)(i, q);
          (*m)(i, p) = c * x - std::conj(s) * y;
          (*m)(i, q) = s * x + c * y;
        }
      }
    }
    if (is_done) return true;
  }
  return false;
}

// Sorts the columns of both by the lengths of those of `a`, times `sign`, and stores the lengths.
void SortColumns(Matrix& a, Matrix& v, Matrix& lengths, int sign) {
  for (int i = 0; i < a.columns; ++i) lengths(i, 0) = std::sqrt(InnerProduct(a, i, i).real());
  for (int i = 0; i < a.columns; ++i) {
    const auto key = [&](Complex length) { return sign * length.real(); };
    const auto best = static_cast<int>(
        std::ranges::min_element(lengths.values.begin() + i, lengths.values.end(), {}, key) -
        lengths.values.begin());
    std::swap(lengths(i, 0), lengths(best, 0));
    for (Matrix* m : {&a, &v}) {
      for (int row = 0; row < m->rows; ++row) std::swap((*m)(row, i), (*m)(row, best));
    }
  }
}

}  // namespace

Matrix Matrix::Adjoint() {
  Matrix adjoint(columns, rows);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) adjoint(j, i) = std::conj((*this)(i, j));
  }
  return adjoint;
}

// A NaN is not reported.
int Cholesky(Matrix& a) {
  for (int j = 0; j < a.rows; ++j) {
    if (a(j, j).real() <= 0) return j + 1;
    const double pivot = std::sqrt(a(j, j).real());
    a(j, j) = pivot;
    for (int i = j + 1; i < a.rows; ++i) a(i, j) /= pivot;
    for (int k = j + 1; k < a.rows; ++k) {
      for (int i = k; i < a.rows; ++i) a(i, k) -= a(i, j) * std::conj(a(k, j));
    }
  }
  return 0;
}

int Lu(Matrix& a, std::vector<int>& pivots) {
  const auto size = [](Complex x) { return std::abs(x.real()) + std::abs(x.imag()); };
  int info = 0;
  for (int j = 0; j < std::min(a.rows, a.columns); ++j) {
    int best = j;
    for (int i = j + 1; i < a.rows; ++i) best = size(a(i, j)) > size(a(best, j)) ? i : best;
    pivots.push_back(best + 1);
    for (int k = 0; k < a.columns; ++k) std::swap(a(j, k), a(best, k));
    if (a(j, j) == 0.0) {
      if (info == 0) info = j + 1;
      continue;
    }
    for (int i = j + 1; i < a.rows; ++i) a(i, j) /= a(j, j);
    for (int k = j + 1; k < a.columns; ++k) {
      for (int i = j + 1; i < a.rows; ++i) a(i, k) -= a(i, j) * a(j, k);
    }
  }
  return info;
}

Matrix Qr(Matrix& a) {
  Matrix tau(std::min(a.rows, a.columns), 1);
  for (int k = 0; k < tau.rows; ++k) {
    double rest = 0;
    for (int i = k + 1; i < a.rows; ++i) rest += std::norm(a(i, k));
    const Complex alpha = a(k, k);
    if (rest == 0 && alpha.imag() == 0) continue;
    const double beta = -std::copysign(std::sqrt(std::norm(alpha) + rest), alpha.real());
    tau(k, 0) = (beta - alpha) / beta;
    for (int i = k + 1; i < a.rows; ++i) a(i, k) /= alpha - beta;
    a(k, k) = beta;
    Reflect(a, k, std::conj(tau(k, 0)), a, k + 1);
  }
  return tau;
}

Matrix MultiplyReflectors(Matrix& reflectors, Matrix& tau, int columns) {
  Matrix q = Identity(reflectors.rows, columns);
  for (int k = tau.rows; k-- > 0;) Reflect(reflectors, k, tau(k, 0), q, 0);
  return q;
}

// Shifted until it is positive definite, the matrix has its eigenvalues as singular values.
int Eigh(Matrix& a, Matrix& values) {
  double squares = 0;
  for (int j = 0; j < a.rows; ++j) {
    a(j, j) = a(j, j).real();
    for (int i = j; i < a.rows; ++i) squares += 2 * std::norm(a(j, i) = std::conj(a(i, j)));
  }
  const double shift = std::sqrt(squares);
  for (int i = 0; i < a.rows; ++i) a(i, i) += shift;
  Matrix vectors = Identity(a.rows, a.rows);
  if (!Orthogonalize(a, vectors)) return 1;
  SortColumns(a, vectors, values, 1);
  for (Complex& value : values.values) value -= shift;
  a = vectors;
  return 0;
}

// The QR factorisation of the orthogonal columns also finds vectors for the null space.
int Svd(Matrix& a, Matrix& values, Matrix& u, Matrix& vh) {
  Matrix v = Identity(a.columns, a.columns);
  if (!Orthogonalize(a, v)) return 1;
  SortColumns(a, v, values, -1);
  Matrix tau = Qr(a);
  u = MultiplyReflectors(a, tau, u.columns);
  for (int j = 0; j < std::min(a.columns, u.columns); ++j) {
    for (int i = 0; a(j, j).real() < 0 && i < u.rows; ++i) u(i, j) = -u(i, j);
  }
  vh = v.Adjoint();
  return 0;
}

}  // namespace cuda_standin::solver
