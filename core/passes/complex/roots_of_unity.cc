#include "core/passes/complex/roots_of_unity.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

namespace tenon {
namespace {

struct Root {
  double re;
  double im;
};

// A sine and a cosine for each root would be most of a long transform's compile time. So a root is
// one of a few coarse ones, turned by one of a few small angles.
class Roots {
 public:
  explicit Roots(int64_t order)
      : order_(order), fine_bits_(std::bit_width(static_cast<uint64_t>(order)) / 2) {
    const auto angle = [&](int64_t steps) {
      return std::numbers::pi_v<long double> / 2 * steps / order;
    };
    for (int64_t steps = 0; steps < order; steps += int64_t{1} << fine_bits_) {
      coarse_.push_back({static_cast<double>(std::cos(angle(steps))),
                         static_cast<double>(-std::sin(angle(steps)))});
    }
    for (int64_t steps = 0; steps < int64_t{1} << fine_bits_; ++steps) {
      fine_less_one_.push_back({static_cast<double>(std::cos(angle(steps)) - 1),
                                static_cast<double>(-std::sin(angle(steps)))});
    }
  }

  Root operator()(int64_t power) const {
    // Whole quarter turns are applied exactly.
    int64_t steps = 4 * power;
    int quarters = 0;
    for (; steps >= order_; steps -= order_) ++quarters;
    const Root a = coarse_[steps >> fine_bits_];
    const Root b = fine_less_one_[steps & ((int64_t{1} << fine_bits_) - 1)];
    Root root = {a.re + (a.re * b.re - a.im * b.im), a.im + (a.re * b.im + a.im * b.re)};
    if (quarters % 2 == 1) root = {root.im, -root.re};
    return quarters < 2 ? root : Root{-root.re, -root.im};
  }

 private:
  int64_t order_;  // A quarter turn has as many steps.
  int fine_bits_;
  std::vector<Root> coarse_;
  std::vector<Root> fine_less_one_;
};

// An f32 or f64 constant that is filled in order.
class Table {
 public:
  Table(Tensor like, const Dims& dims)
      : builder_(*like.builder), shape_{like.type(), dims}, bytes_(shape_.bytes()) {}

  void Append(double value) {
    shape_.type == ElementType::kF32 ? Write(static_cast<float>(value)) : Write(value);
  }
  Tensor Finish() { return Constant(builder_, Literal(shape_, std::move(bytes_))); }

 private:
  template <typename T>
  void Write(T value) {
    std::memcpy(&bytes_[filled_], &value, sizeof value);
    filled_ += sizeof value;
  }

  Builder& builder_;
  Shape shape_;
  std::vector<std::byte> bytes_;
  size_t filled_ = 0;
};

}  // namespace

Parts RootsOfUnity(Tensor like, int64_t order, const Dims& dims,
                   absl::FunctionRef<int64_t(int64_t row, int64_t column)> power) {
  const Roots roots(order);
  Table table(like, Join(dims, {2}));
  const int64_t columns = dims.back();
  const int64_t rows = Product(dims) / columns;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const Root root = roots(power(row, column));
      table.Append(root.re);
      table.Append(root.im);
    }
  }
  return Separate(table.Finish());
}

}  // namespace tenon
