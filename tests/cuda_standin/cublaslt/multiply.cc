// The arithmetic of a product.
#include <algorithm>
#include <cmath>
#include <vector>

#include "cublaslt/descriptors.h"

namespace cuda_standin::blas {
namespace {

// One matrix of a batch, as the product sees it.
struct Matrix {
  cudaDataType type;
  size_t rows, columns;
  size_t row_bytes, column_bytes;  // Strides.
  std::byte* data;

  Matrix(const Layout& layout, CUdeviceptr address, int64_t batch,
         cublasOperation_t transpose = CUBLAS_OP_N)
      : type(layout.type),
        rows(layout.rows),
        columns(layout.columns),
        row_bytes(BytesOf(type)),
        column_bytes(layout.leading * BytesOf(type)) {
    if (layout.order == CUBLASLT_ORDER_ROW) std::swap(row_bytes, column_bytes);
    data = Resolve(address + batch * layout.batch_stride * BytesOf(type),
                   (rows - 1) * row_bytes + (columns - 1) * column_bytes + BytesOf(type));
    if (transpose == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(row_bytes, column_bytes);
  }

  std::byte* At(size_t row, size_t column) const {
    return data + row * row_bytes + column * column_bytes;
  }
};

double RoundInput(double value, cublasComputeType_t compute) {
  const auto single = static_cast<float>(value);
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return RoundToTf32(single);
  if (compute == CUBLAS_COMPUTE_32F_FAST_16F) return FromHalf(ToHalf(single));
  return compute == CUBLAS_COMPUTE_32F_FAST_16BF ? FromBFloat(ToBFloat(single)) : value;
}

template <typename T>
std::vector<T> ByColumns(const Matrix& matrix, cublasComputeType_t compute) {
  std::vector<T> values(matrix.rows * matrix.columns);
  for (size_t column = 0; column < matrix.columns; ++column) {
    for (size_t row = 0; row < matrix.rows; ++row) {
      values[column * matrix.rows + row] =
          RoundInput(ReadNumber(matrix.At(row, column), matrix.type), compute);
    }
  }
  return values;
}

// Sums in runs, as a tiled kernel does, so that long sums stay accurate.
template <typename T>
std::vector<T> Dot(const std::vector<T>& a, const std::vector<T>& b, size_t m, size_t n, size_t k) {
  constexpr size_t kRun = 64;
  std::vector<T> result(m * n);
  std::vector<T> run(m);
  for (size_t start = 0; start < k; start += kRun) {
    for (size_t column = 0; column < n; ++column) {
      std::ranges::fill(run, 0);
      for (size_t inner = start; inner < std::min(start + kRun, k); ++inner) {
        const T factor = b[column * k + inner];
        for (size_t row = 0; row < m; ++row)
          run[row] = std::fma(a[inner * m + row], factor, run[row]);
      }
      for (size_t row = 0; row < m; ++row) result[column * m + row] += run[row];
    }
  }
  return result;
}

template <typename T>
void MultiplyOne(const Product& product, int batch, T alpha, T beta) {
  const Operation& operation = product.operation;
  const auto matrix = [&](int i, cublasOperation_t transpose = CUBLAS_OP_N) {
    return Matrix(product.layouts[i], product.matrices[i], batch, transpose);
  };
  const Matrix a = matrix(0, operation.transpose_a);
  const Matrix d = matrix(3);
  const Matrix c = beta != 0 ? matrix(2) : d;
  const Layout bias_layout{
      d.type, d.rows, 1, 0, CUBLASLT_ORDER_COL, 1, operation.bias_batch_stride};
  const Matrix bias = operation.has_bias() ? Matrix(bias_layout, operation.bias, batch) : d;
  const std::vector<T> sums = Dot(ByColumns<T>(a, operation.compute),
                                  ByColumns<T>(matrix(1, operation.transpose_b), operation.compute),
                                  d.rows, d.columns, a.columns);
  const bool keeps_nan = ReluKeepsNan();
  for (size_t column = 0; column < d.columns; ++column) {
    for (size_t row = 0; row < d.rows; ++row) {
      T value = alpha * sums[column * d.rows + row];
      if (beta != 0) value += beta * static_cast<T>(ReadNumber(c.At(row, column), c.type));
      if (operation.has_bias()) value += static_cast<T>(ReadNumber(bias.At(row, 0), d.type));
      if ((operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) value = Relu(value, keeps_nan);
      WriteNumber(d.At(row, column), d.type, value);
    }
  }
}

}  // namespace

void Multiply(const Product& product) {
  const cudaDataType scale = product.operation.scale;
  std::array<double, 2> scales = product.scales;
  if (product.operation.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE) {
    for (int i = 0; i < 2; ++i)
      scales[i] = ReadNumber(Resolve(product.scale_addresses[i], BytesOf(scale)), scale);
  }
  for (int batch = 0; batch < product.layouts[3].batches; ++batch) {
    if (scale == CUDA_R_64F || scale == CUDA_R_32I) {
      MultiplyOne<double>(product, batch, scales[0], scales[1]);
    } else {
      MultiplyOne<float>(product, batch, scales[0], scales[1]);
    }
  }
}

}  // namespace cuda_standin::blas
