// Products, transforms, factorisations and batch normalisation. Each computes with Reals and rounds
// once, at its end.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/reference/ops.h"

namespace tenon::reference {
namespace {

// A sum of products for a dot or convolution.
class ProductSum {
 public:
  explicit ProductSum(const Op& op) : from_(op.operands[0].type()), to_(op.shape().type) {}

  void Add(const Scalar& a, const Scalar& b) {
    if (IsFloat(from_)) {
      sum_ += a.number.real() * b.number.real();
    } else if (IsComplex(from_)) {
      sum_ += a.number * b.number;
    } else if (IsFloat(ComponentType(to_))) {
      sum_ += ConvertScalar(a, from_, to_).number * ConvertScalar(b, from_, to_).number;
    } else {
      integer_sum_ += static_cast<uint64_t>(a.integer) * b.integer;
    }
  }

  // Not yet rounded.
  Scalar Total() const {
    if (IsFloat(ComponentType(from_)) || IsFloat(ComponentType(to_))) {
      return ConvertScalar({.number = sum_}, ElementType::kC128, to_);
    }
    return ConvertScalar({static_cast<int64_t>(integer_sum_)}, ElementType::kI64, to_);
  }

 private:
  ElementType from_;
  ElementType to_;
  Complex sum_;
  uint64_t integer_sum_ = 0;
};

// The offset of each index along `axes`, in row-major order.
Dims OffsetsAlong(const Array& x, const Dims& axes) {
  Dims offsets;
  Dims index(x.shape.rank());
  ForEachIndex(Pick(x.shape.dims, axes), [&](const Dims& step) {
    Place(index, axes, step);
    offsets.push_back(x.Offset(index));
  });
  return offsets;
}

struct DotOffsets {
  DotOffsets(const Array& x, const Dims& batching, const Dims& contracting)
      : batches(OffsetsAlong(x, batching)),
        terms(OffsetsAlong(x, contracting)),
        free(OffsetsAlong(x, OtherAxes(x.shape.rank(), Join(batching, contracting)))) {}

  Dims batches;
  Dims terms;
  Dims free;
};

Array Dot(const Op& op, const Array& lhs, const Array& rhs) {
  const DotAxes axes = DotAxes::Of(op);
  const DotOffsets a(lhs, axes.lhs_batch, axes.lhs_contracting);
  const DotOffsets b(rhs, axes.rhs_batch, axes.rhs_contracting);
  Array result(op.shape());
  auto next = result.elements.begin();
  const Dims counts = {std::ssize(a.batches), std::ssize(a.free), std::ssize(b.free)};
  ForEachIndex(counts, [&](const Dims& index) {
    const int64_t row = a.batches[index[0]] + a.free[index[1]];
    const int64_t column = b.batches[index[0]] + b.free[index[2]];
    ProductSum sum(op);
    for (size_t k = 0; k < a.terms.size(); ++k) {
      sum.Add(lhs.elements[row + a.terms[k]], rhs.elements[column + b.terms[k]]);
    }
    *next++ = sum.Total();
  });
  return result;
}

Array Convolution(const Op& op, const Array& input, const Array& kernel) {
  const ConvAxes axes = ConvAxes::Of(op);
  const Window window = Window::Of(op);
  const Dims kernel_dims = Pick(kernel.shape.dims, axes.kernel);
  const Dims taps(kernel_dims.begin() + 2, kernel_dims.end());
  const int64_t input_stride = RowMajorStrides(input.shape.dims)[axes.input[1]];
  const int64_t kernel_stride = RowMajorStrides(kernel.shape.dims)[axes.kernel[1]];
  Dims source(axes.input.size());
  Dims weight(axes.input.size());
  return Tabulate(op.shape(), [&](const Dims& index) {
    const Dims output = Pick(index, axes.output);
    const auto group = [&](int64_t count) { return output[1] * count / kernel_dims[0]; };
    source[axes.input[0]] = group(axes.batch_groups) * op.shape().dims[axes.output[0]] + output[0];
    source[axes.input[1]] = group(axes.feature_groups) * kernel_dims[1];
    weight[axes.kernel[0]] = output[1];
    ProductSum sum(op);
    ForEachIndex(taps, [&](const Dims& tap) {
      for (int i = 0; i < std::ssize(tap); ++i) {
        const int64_t axis = axes.input[i + 2];
        source[axis] = WindowPosition(window, i, input.shape.dims[axis], output[i + 2], tap[i]);
        weight[axes.kernel[i + 2]] = axes.is_reversed[i] != 0 ? taps[i] - 1 - tap[i] : tap[i];
      }
      const bool inside = input.Holds(source);
      const int64_t first_input = input.Offset(source);
      const int64_t first_weight = kernel.Offset(weight);
      for (int64_t k = 0; k < kernel_dims[1]; ++k) {
        sum.Add(inside ? input.elements[first_input + k * input_stride] : Scalar{},
                kernel.elements[first_weight + k * kernel_stride]);
      }
    });
    return sum.Total();
  });
}

// The first `count` frequencies along an axis.
Array Transform(const Array& x, int axis, bool inverse, int64_t count) {
  const int64_t length = x.shape.dims[axis];
  std::vector<Complex> roots;
  for (int64_t k = 0; k < length; ++k) {
    const Real angle = 2 * std::numbers::pi_v<Real> * k / length;
    roots.push_back(inverse ? std::polar(Real{1} / length, angle) : std::polar(Real{1}, -angle));
  }
  Shape shape = x.shape;
  shape.dims[axis] = count;
  return Tabulate(shape, [&](Dims index) {
    const int64_t frequency = index[axis];
    Complex sum;
    for (index[axis] = 0; index[axis] < length; ++index[axis]) {
      sum += x[index].number * roots[index[axis] * frequency % length];
    }
    return Scalar{.number = sum};
  });
}

Array Fft(const Op& op, Array x) {
  const auto kind = op.attrs.Enum<FftType>(Attr::kFftType);
  const bool inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  const int last = x.shape.rank() - 1;
  const int first = last + 1 - static_cast<int>(op.attrs.Ints(Attr::kFftLength).size());
  for (int axis = first; axis < last; ++axis) x = Transform(x, axis, inverse, x.shape.dims[axis]);
  const int64_t count = op.shape().dims[last];
  if (kind == FftType::kIrfft) {
    x = Tabulate(op.shape(), [&](Dims index) {
      if (index[last] < x.shape.dims[last]) return x[index];
      index[last] = count - index[last];
      return Scalar{.number = std::conj(x[index].number)};
    });
  }
  x = Transform(x, last, inverse, count);
  x.shape = op.shape();
  return x;
}

// One matrix of a batch, or its transpose.
class Matrix {
 public:
  Matrix(Array& x, int64_t batch, bool transposed)
      : rows_(x.shape.dims.end()[-2]),
        columns_(x.shape.dims.back()),
        first_(x.elements.data() + batch * rows_ * columns_),
        transposed_(transposed) {}

  int64_t rows() const { return transposed_ ? columns_ : rows_; }
  int64_t columns() const { return transposed_ ? rows_ : columns_; }
  Complex& operator()(int64_t row, int64_t column) const {
    return first_[transposed_ ? column * columns_ + row : row * columns_ + column].number;
  }

 private:
  int64_t rows_;
  int64_t columns_;
  Scalar* first_;
  bool transposed_;
};

int64_t BatchCount(const Shape& shape) {
  return Product(std::span(shape.dims).first(shape.rank() - 2));
}

// The other triangle is zero, and a matrix that is not positive definite gives NaNs.
void Factorize(const Matrix& a, const Matrix& factor) {
  bool is_definite = true;
  for (int64_t j = 0; j < a.rows(); ++j) {
    for (int64_t i = j; i < a.rows(); ++i) {
      Complex rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= factor(i, k) * std::conj(factor(j, k));
      if (i == j) is_definite &= rest.real() > 0;
      factor(i, j) = i == j ? std::sqrt(rest.real()) : rest / factor(j, j).real();
    }
  }
  for (int64_t i = 0; i < a.rows() && !is_definite; ++i) {
    for (int64_t j = 0; j <= i; ++j) factor(i, j) *= std::numeric_limits<Real>::quiet_NaN();
  }
}

Array Cholesky(const Op& op, Array a) {
  const bool upper = !op.attrs.Bool(Attr::kLower);
  Array result(op.shape());
  for (int64_t batch = 0; batch < BatchCount(op.shape()); ++batch) {
    Factorize(Matrix(a, batch, upper), Matrix(result, batch, upper));
  }
  return result;
}

// Replaces b by the x for which a x = b.
void Substitute(const Matrix& a, const Matrix& b, bool lower, bool unit_diagonal) {
  const auto row_at = [&](int64_t step) { return lower ? step : a.rows() - 1 - step; };
  for (int64_t column = 0; column < b.columns(); ++column) {
    for (int64_t step = 0; step < a.rows(); ++step) {
      const int64_t i = row_at(step);
      for (int64_t k = 0; k < step; ++k) b(i, column) -= a(i, row_at(k)) * b(row_at(k), column);
      if (!unit_diagonal) b(i, column) /= a(i, i);
    }
  }
}

Array TriangularSolve(const Op& op, Array a, Array b) {
  const auto transposition = op.attrs.Enum<Transposition>(Attr::kTransposeA);
  if (transposition == Transposition::kAdjoint) {
    for (Scalar& element : a.elements) element.number = std::conj(element.number);
  }
  // Transposing both sides of x a = b puts a on the left.
  const bool on_right = !op.attrs.Bool(Attr::kLeftSide);
  const bool transposed = (transposition != Transposition::kNone) != on_right;
  for (int64_t batch = 0; batch < BatchCount(op.shape()); ++batch) {
    Substitute(Matrix(a, batch, transposed), Matrix(b, batch, on_right),
               op.attrs.Bool(Attr::kLower) != transposed, op.attrs.Bool(Attr::kUnitDiagonal));
  }
  return b;
}

class BatchNorm {
 public:
  BatchNorm(const Op& op, const Arrays& operands)
      : x_(operands[0]),
        scale_(operands[1]),
        axis_(op.attrs.Int(Attr::kFeatureIndex)),
        epsilon_(op.attrs.Float(Attr::kEpsilon)) {}

  Array Inference(const Array& offset, const Array& mean, const Array& variance) const {
    return Tabulate(x_.shape, [&](const Dims& i) {
      return Scalar{.number = Of(scale_, i) * Normalized(i, mean, variance) + Of(offset, i)};
    });
  }

  Arrays Training(const Array& offset) const {
    const Array mean = Sum([&](const Dims& i) { return x_[i].number.real() / Count(); });
    const Array variance =
        Sum([&](const Dims& i) { return std::norm(x_[i].number - Of(mean, i)) / Count(); });
    return {Inference(offset, mean, variance), mean, variance};
  }

  Arrays Grad(const Array& mean, const Array& variance, const Array& grad) const {
    const Array grad_offset = Sum([&](const Dims& i) { return grad[i].number.real(); });
    const Array grad_scale =
        Sum([&](const Dims& i) { return grad[i].number.real() * Normalized(i, mean, variance); });
    const Array grad_x = Tabulate(x_.shape, [&](const Dims& i) {
      const Real shared = Of(grad_offset, i) + Normalized(i, mean, variance) * Of(grad_scale, i);
      return Scalar{.number = Of(scale_, i) / std::sqrt(Of(variance, i) + epsilon_) *
                              (grad[i].number.real() - shared / Count())};
    });
    return {grad_x, grad_scale, grad_offset};
  }

 private:
  Real Of(const Array& per_feature, const Dims& index) const {
    return per_feature.elements[index[axis_]].number.real();
  }
  Real Count() const { return static_cast<Real>(x_.elements.size()) / scale_.elements.size(); }
  Real Normalized(const Dims& i, const Array& mean, const Array& variance) const {
    return (x_[i].number.real() - Of(mean, i)) / std::sqrt(Of(variance, i) + epsilon_);
  }
  Array Sum(absl::FunctionRef<Real(const Dims&)> term) const {
    Array sums(scale_.shape);
    ForEachIndex(x_.shape.dims, [&](const Dims& i) { sums.elements[i[axis_]].number += term(i); });
    return sums;
  }

  const Array& x_;
  const Array& scale_;
  int64_t axis_;
  Real epsilon_;
};

std::optional<Arrays> Unrounded(const Op& op, const Arrays& x) {
  switch (op.opcode) {
    case Opcode::kBatchNormGrad:
      return BatchNorm(op, x).Grad(x[2], x[3], x[4]);
    case Opcode::kBatchNormInference:
      return Arrays{BatchNorm(op, x).Inference(x[2], x[3], x[4])};
    case Opcode::kBatchNormTraining:
      return BatchNorm(op, x).Training(x[2]);
    case Opcode::kCholesky:
      return Arrays{Cholesky(op, x[0])};
    case Opcode::kConvolution:
      return Arrays{Convolution(op, x[0], x[1])};
    case Opcode::kDot:
      return Arrays{Dot(op, x[0], x[1])};
    case Opcode::kFft:
      return Arrays{Fft(op, x[0])};
    case Opcode::kTriangularSolve:
      return Arrays{TriangularSolve(op, x[0], x[1])};
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Arrays> EvaluateAlgebra(const Context& context, const Op& op, const Arrays& x) {
  std::optional<Arrays> results = Unrounded(op, x);
  if (!results || !IsFloat(ComponentType(op.shape().type))) return results;
  for (Array& result : *results) {
    for (Scalar& element : result.elements) {
      element = context.Rounded(result.shape.type, element.number);
    }
  }
  return results;
}

}  // namespace tenon::reference
