// Random programs with random shardings must give what they give on one device.
#include <array>
#include <random>

#include "core/ir/printer.h"
#include "core/ir/sharding.h"
#include "core/ir/tensor.h"
#include "core/reference/evaluate.h"
#include "tests/partition/support.h"

namespace tenon::test {
namespace {

constexpr ElementType kType = ElementType::kI32;
constexpr int64_t kMaxSize = 300;

class Generator {
 public:
  explicit Generator(int seed) : random_(seed), partitions_(OneOf({2, 4, 4, 6, 8})) {
    for (int64_t i = 1 + Below(2); i > 0; --i) meshes_.push_back(NewMesh());
  }

  Program Run() {
    Program program{.replica_count = Below(8) == 0 ? 2 : 1,
                    .partition_count = static_cast<int>(partitions_)};
    Builder builder;
    const Dims dims = NewDims();
    Tensors values;
    for (int i = 0; i < 2; ++i) {
      values.push_back({builder.Parameter({kType, dims}), &builder});
      program.signature.parameters.push_back(NewPort(values.back().shape(), i == 0));
    }
    const Tensors results = {Chain(values[0], 1 + Below(4)), Chain(values[0] * values[1], 2)};
    for (const Tensor result : results)
      program.signature.results.push_back(NewPort(result.shape(), false));
    program.main = Must(builder.Finish(ToValues(results)));
    return program;
  }

 private:
  using Mesh = std::vector<Dims>;  // By axis, the position of each partition.

  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  int64_t OneOf(const Dims& values) { return values[Below(std::ssize(values))]; }

  Dims Shuffled(Dims values) {
    for (int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[Below(i)]);
    return values;
  }

  int64_t DivisorOf(int64_t number) {
    Dims divisors = Sequence(number, 1);
    EraseIf(divisors, [&](int64_t each) { return number % each != 0; });
    return OneOf(divisors);
  }

  Dims Factored(int64_t number, int64_t count) {
    Dims factors;
    while (--count > 0) number /= factors.emplace_back(DivisorOf(number));
    return Join(factors, {number});
  }

  Dims NewDims() {
    while (true) {
      Dims dims(1 + Below(3));
      for (int64_t& size : dims) size = OneOf({1, 2, 3, 4, 4, 6, 8, 8, 12});
      if (Product(dims) <= kMaxSize) return dims;
    }
  }

  Mesh NewMesh() {
    const Dims order = Below(3) == 0 ? Shuffled(Sequence(partitions_)) : Sequence(partitions_);
    Mesh mesh;
    int64_t stride = 1;
    for (const int64_t size : Factored(partitions_, 3)) {
      for (int64_t& position : mesh.emplace_back(order)) position = position / stride % size;
      stride *= size;
    }
    return mesh;
  }

  Literal NewSharding(Dims dims, bool is_port) {
    const Mesh& mesh = meshes_[Below(std::ssize(meshes_))];
    ShardingRows rows;
    for (const int64_t which : Shuffled(Sequence(std::ssize(mesh)))) {
      const int64_t size = std::ranges::max(mesh[which]) + 1;
      const int64_t axis = Below(std::ssize(dims));
      if (!is_port && Below(12) == 0) {
        rows.push_back({.role = ShardingRow::Role::kPartialSum, .positions = mesh[which]});
      } else if (Below(5) > 0 && (!is_port || dims[axis] % size == 0)) {
        rows.push_back({.axis = axis, .positions = mesh[which]});
        dims[axis] /= is_port ? size : 1;
      }
    }
    if (Below(3) == 0)
      rows.push_back({.role = ShardingRow::Role::kOpen, .axis = Below(std::ssize(dims))});
    return ToShardingTable(rows);
  }

  Port NewPort(const Shape& shape, bool is_stated) {
    Port port{shape};
    if (is_stated || Below(2) == 0) port.sharding = NewSharding(shape.dims, true);
    return port;
  }

  Tensor Constrain(Tensor x) {
    if (Below(2) == 0) return x;
    return Emit(Opcode::kSharding, {x}, {{Attr::kSharding, NewSharding(x.dims(), false)}})[0];
  }

  Tensor Random(Builder& builder, const Dims& dims, int64_t limit = 5) {
    Dims values(Product(dims));
    for (int64_t& value : values) value = Below(limit + 2) - 1;
    const Tensor x = Constant(builder, Literal::FromInts({kType, dims}, values));
    return dims.empty() ? x : Constrain(x);
  }

  Tensor Chain(Tensor x, int64_t length) {
    while (length-- > 0) {
      Tensor next = Step(x);
      if (next.rank() == 0) next = Reshape(next, {1});
      if (next.shape().elements() <= kMaxSize) x = Constrain(next);
    }
    return x;
  }

  Tensor Step(Tensor x) {
    Builder& builder = *x.builder;
    const int64_t axis = Below(x.rank());
    const int64_t size = x.dims()[axis];
    if (Below(3) == 0) return Shifted(x, axis);
    switch (Below(20)) {
      case 0:
        return x - Random(builder, x.dims()) * Iota(builder, x.shape(), axis);
      case 1:
        return Transpose(x, Shuffled(Sequence(x.rank())));
      case 2:
      case 3:
        return Reshape(x, Factored(x.shape().elements(), 1 + Below(3)));
      case 4:
        return Broadcast(x, Join({OneOf({2, 4})}, x.dims()), Sequence(x.rank(), 1));
      case 5:
        return Reduced(x, axis);
      case 6:
        return SliceAxis(x, axis, Below(size), size);
      case 7:
        return Concatenate({x, Constrain(-x)}, axis);
      case 8:
        return PadAxisWithZeros(Reverse(x, {Below(x.rank())}), axis, Below(2),
                                -Below(std::min<int64_t>(size, 2)));
      case 9:
      case 10:
        return Multiplied(x, axis);
      case 11:
        return Updated(x, axis);
      case 12:
      case 13:
        return Indexed(x, axis, /*scatters=*/false);
      case 14:
      case 15:
        return Indexed(x, axis, /*scatters=*/true);
      case 16:
        return Convolved(Reshape(x, Factored(x.shape().elements(), 3)));
      case 17:
        return CountedLoop(
            2, {x}, [&](Tensor, const Tensors& state) { return Tensors{Reshaped(state[0])}; })[0];
      case 18: {
        const auto branch = [&] {
          return MakeRegion(builder, {x.shape()},
                            [&](const Tensors& in) { return Tensors{Reshaped(in[0])}; });
        };
        return Emit(Opcode::kCase, {Random(builder, {}, 1), x}, {}, {branch(), branch()})[0];
      }
      default:
        return Emit(Opcode::kCumulative, {x}, {{Attr::kDimension, axis}},
                    {MakeReducer(builder, Opcode::kAdd, kType)})[0];
    }
  }

  // What a device needs halos for.
  Tensor Shifted(Tensor x, int64_t axis) {
    Builder& builder = *x.builder;
    const auto each_axis = [&](const auto& draw) {
      Dims values = x.dims();
      for (int64_t& value : values) value = draw(value);
      return values;
    };
    const auto one_of = [&](const Dims& values) {
      return each_axis([&](int64_t size) { return size > 2 ? OneOf(values) : values[0]; });
    };
    const int64_t size = x.dims()[axis];
    const Dims starts = one_of({0, 1});
    const Dims limits = each_axis([&](int64_t each) { return each - (each > 2 ? Below(2) : 0); });
    switch (Below(5)) {
      case 0: {
        const int64_t cut = Below(size);
        return Concatenate({SliceAxis(x, axis, cut, size), SliceAxis(x, axis, 0, cut)}, axis);
      }
      case 1:
        return Slice(x, starts, limits, one_of({1, 1, 2, 3}));
      case 2:
        return Pad(x, Random(builder, {}), one_of({0, 1, 2, -1}), one_of({0, 1, 3, -1}),
                   one_of({0, 0, 0, 1}));
      case 3: {
        Tensors places;
        for (const int64_t start : starts) places.push_back(Splat(builder, {kType, {}}, start));
        return DynamicUpdateSlice(x, -Slice(x, Dims(x.rank()), limits), places);
      }
      default: {
        Attributes attrs;
        Window{one_of({1, 2, 3}), one_of({1, 1, 2}),    one_of({0, 1}),
               one_of({0, 1, 2}), one_of({1, 1, 1, 2}), Dims(x.rank(), 1)}
            .WriteTo(attrs);
        return Emit(Opcode::kReduceWindow, {x, Random(builder, {})}, attrs,
                    {MakeReducer(builder, Opcode::kAdd, kType)})[0];
      }
    }
  }

  // Something else of the same shape.
  Tensor Reshaped(Tensor x) {
    const Tensor flipped = Constrain(Transpose(x, Shuffled(Sequence(x.rank()))));
    return x + Constrain(Reshape(flipped, x.dims()));
  }

  Tensor Reduced(Tensor x, int64_t axis) {
    Builder& builder = *x.builder;
    const Attributes axes = {{Attr::kDimensions, Below(3) == 0 ? Sequence(x.rank()) : Dims{axis}}};
    if (Below(3) > 0) {
      const Opcode opcode = std::array{Opcode::kAdd, Opcode::kMaximum, Opcode::kXor}[Below(3)];
      return Emit(Opcode::kReduce, {x, Random(builder, {})}, axes,
                  {MakeReducer(builder, opcode, kType)})[0];
    }
    const Tensor zero = Splat(builder, {kType, {}}, 0);
    const Region both = MakeRegion(builder, Shapes(4, zero.shape()), [](const Tensors& p) {
      return Tensors{p[0] + p[2], Max(p[1], p[3])};
    });
    const Tensors results = Emit(Opcode::kReduce, {x, Constrain(-x), zero, zero}, axes, {both});
    return results[0] + results[1];
  }

  Tensor Multiplied(Tensor x, int64_t axis) {
    DotAxes axes{.lhs_contracting = {axis}, .rhs_contracting = {1}};
    Dims dims = {OneOf({2, 4, 6}), x.dims()[axis]};
    if (const int64_t batch = Below(x.rank()); batch != axis) {
      axes.lhs_batch = {batch};
      axes.rhs_batch = {2};
      dims.push_back(x.dims()[batch]);
    }
    return Dot(x, Random(*x.builder, dims), axes);
  }

  Tensor Updated(Tensor x, int64_t axis) {
    Dims sizes = x.dims();
    sizes[axis] = 1 + Below(sizes[axis]);
    const auto starts = [&] {
      Tensors all;
      for (int i = 0; i < x.rank(); ++i) all.push_back(Random(*x.builder, {}));
      return all;
    };
    const Tensor piece = Constrain(-DynamicSlice(x, starts(), sizes));
    return DynamicUpdateSlice(x, piece, starts());
  }

  // Along `axis`, perhaps with another axis as a batch.
  Tensor Indexed(Tensor x, int64_t axis, bool scatters) {
    const int64_t batch = Below(x.rank());
    const Dims batching = batch != axis && Below(2) == 0 ? Dims{batch} : Dims{};
    const bool collapses = Below(3) > 0;
    const Dims removed = collapses ? Join(batching, {axis}) : batching;
    const Tensor indices =
        Random(*x.builder, Join(Pick(x.dims(), batching), {OneOf({2, 4, 6})}), x.dims()[axis]);
    Dims sizes = x.dims();
    if (Below(2) == 0) sizes[axis] = 1 + Below(sizes[axis]);
    for (const int64_t each : removed) sizes[each] = 1;
    const Dims window = Pick(sizes, OtherAxes(x.rank(), removed));
    Attributes attrs = {{Attr::kOffsetDims, Sequence(std::ssize(window), indices.rank())},
                        {Attr::kCollapsedSliceDims, collapses ? Dims{axis} : Dims{}},
                        {Attr::kOperandBatchingDims, batching},
                        {Attr::kStartIndicesBatchingDims, Sequence(std::ssize(batching))},
                        {Attr::kStartIndexMap, Dims{axis}},
                        {Attr::kIndexVectorDim, indices.rank()}};
    if (!scatters) {
      attrs.Set(Attr::kSliceSizes, sizes);
      return Emit(Opcode::kGather, {x, indices}, attrs)[0];
    }
    const Opcode opcode = std::array{Opcode::kAdd, Opcode::kMinimum, Opcode::kSubtract}[Below(3)];
    return Emit(Opcode::kScatter, {x, indices, Random(*x.builder, Join(indices.dims(), window))},
                attrs, {MakeReducer(*x.builder, opcode, kType)})[0];
  }

  Tensor Convolved(Tensor x) {
    const int64_t features = x.dims()[1];
    const int64_t feature_groups = features % 2 == 0 ? OneOf({1, 1, 2}) : 1;
    const int64_t batch_groups = feature_groups == 1 && x.dims()[0] % 2 == 0 ? OneOf({1, 1, 2}) : 1;
    Attributes attrs = {{Attr::kFeatureGroupCount, feature_groups},
                        {Attr::kBatchGroupCount, batch_groups},
                        {Attr::kWindowReversal, Dims{0}}};
    for (const Attr key : {Attr::kInputAxes, Attr::kKernelAxes, Attr::kOutputAxes})
      attrs.Set(key, Sequence(3));
    for (const Attr key : {Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations,
                           Attr::kPaddingLow, Attr::kPaddingHigh}) {
      attrs.Set(key, Dims{1});
    }
    return Emit(Opcode::kConvolution, {x, Random(*x.builder, {4, features / feature_groups, 3})},
                attrs, {}, {{kType, {x.dims()[0] / batch_groups, 4, x.dims()[2]}}})[0];
  }

  std::mt19937 random_;
  const int64_t partitions_;
  std::vector<Mesh> meshes_;
};

TEST(PartitionPropertyTest, ShardedProgramsEqualUnshardedOnes) {
  constexpr int kPrograms = 400;
  // With --gtest_shuffle, --gtest_random_seed picks other programs.
  const int first =
      GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() * kPrograms : 0;
  for (int seed = first; seed < first + kPrograms && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Program program = Generator(seed).Run();
    const Literals arguments = ArgumentsFor(*program.main, seed);
    const Literals expected = Must(reference::Evaluate(*program.main, arguments));
    ASSERT_TRUE(RunInTiles(Must(ToDeviceProgram(program)), arguments) == expected)
        << Print(program);
  }
}

}  // namespace
}  // namespace tenon::test
