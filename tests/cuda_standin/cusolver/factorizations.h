// Textbook factorisations in complex doubles, stored as LAPACK stores them. Each that can fail
// returns LAPACK's `info`.
#pragma once

#include <vector>

#include "numbers.h"

namespace cuda_standin::solver {

struct Matrix {
  Matrix(int rows, int columns)
      : rows(rows), columns(columns), values(static_cast<size_t>(rows) * columns) {}

  Complex& operator()(int row, int column) {
    return values[static_cast<size_t>(column) * rows + row];
  }
  Matrix Adjoint();

  int rows;
  int columns;
  std::vector<Complex> values;
};

// Of the lower triangle. The upper one stays as it is.
int Cholesky(Matrix& a);
int Lu(Matrix& a, std::vector<int>& pivots);
// Returns tau, as a column.
Matrix Qr(Matrix& a);
// The first `columns` of the product of the reflectors.
Matrix MultiplyReflectors(Matrix& reflectors, Matrix& tau, int columns);
// Of the lower triangle. The vectors take the matrix's place.
int Eigh(Matrix& a, Matrix& values);
// For at least as many rows as columns. `u` says how many of its columns are wanted.
int Svd(Matrix& a, Matrix& values, Matrix& u, Matrix& vh);

}  // namespace cuda_standin::solver
