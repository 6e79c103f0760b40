#include <algorithm>

#include "conform/random/scope.h"

namespace tenon::test {
namespace {

ElementType AnyIndexType(Random& random) {
  using enum ElementType;
  return random.From({kI32, kI32, kI32, kI32, kI64, kU32, kU64, kI16, kU8, kI8});
}

// Sizes that fit in `dims`, often whole or 1.
Dims PartOf(Scope& s, Dims dims) {
  for (int64_t& size : dims) {
    const int64_t least = s.profile.has_empty_arrays && s.random.OneIn(3) ? 0 : 1;
    if (size > 0 && s.random.OneIn(2)) size = s.random.OneIn(2) ? least : s.random.Size(size);
  }
  return dims;
}

Tensors Starts(Scope& s, const Dims& dims, const Dims& sizes) {
  const Shape scalar{AnyIndexType(s.random), {}};
  Tensors starts;
  for (size_t i = 0; i < dims.size(); ++i)
    starts.push_back(s.Positions(scalar, dims[i] - sizes[i]));
  return starts;
}

void AddReshape(Scope& s) {
  const Tensor x = s.Any();
  Dims dims = x.dims();
  if (dims.empty() || s.random.OneIn(2)) return s.Add(Reshape(x, s.random.Factors(Product(dims))));
  const auto axis = dims.begin() + s.random.Below(x.rank());
  const auto end = axis + (axis + 1 != dims.end() && s.random.OneIn(2) ? 2 : 1);
  const int64_t size = Product({axis, end});
  const Dims parts = end - axis == 2 ? Dims{size} : s.random.Factors(size);
  dims.insert(dims.erase(axis, end), parts.begin(), parts.end());
  s.Add(Reshape(x, dims));
}

void AddTranspose(Scope& s) {
  const Tensor x = s.Any();
  s.Add(Transpose(x, s.random.Shuffled(Sequence(x.rank()))));
}

void AddReverse(Scope& s) {
  const Tensor x = s.Any();
  s.Add(Reverse(x, s.random.Subset(Sequence(x.rank()))));
}

void AddBroadcast(Scope& s) {
  const Tensor x = s.Any();
  const Dims added = s.AnyDims(s.random.Between(1, 2), s.Room(x));
  const int rank = x.rank() + static_cast<int>(added.size());
  Dims axes = s.random.Axes(x.rank(), rank);
  if (s.random.OneIn(4)) axes = s.random.Shuffled(axes);
  const Dims places = Join(axes, OtherAxes(rank, axes));
  s.Add(Broadcast(x, Pick(Join(x.dims(), added), InversePermutation(places)), axes));
}

void AddSlice(Scope& s) {
  const Tensor x = s.Any();
  Dims starts;
  Dims limits;
  Dims strides;
  const Dims sizes = PartOf(s, x.dims());
  for (int axis = 0; axis < x.rank(); ++axis) {
    starts.push_back(s.random.Between(0, x.dims()[axis] - sizes[axis]));
    limits.push_back(starts.back() + sizes[axis]);
    strides.push_back(s.random.From({1, 1, 1, 1, 2, 3}));
  }
  s.Add(Slice(x, starts, limits, strides));
}

void AddPad(Scope& s) {
  const Tensor x = s.Any();
  Dims low(x.rank());
  Dims high(x.rank());
  Dims interior(x.rank());
  for (const int64_t axis : s.random.Subset(Sequence(x.rank()))) {
    const int64_t cut = std::min<int64_t>(x.dims()[axis] / 2, 3);
    low[axis] = s.random.Between(-cut, s.random.OneIn(8) ? 20 : 3);
    high[axis] = s.random.Between(-cut, 3);
    interior[axis] = s.random.From({0, 0, 0, 1, 2});
  }
  s.Add(Pad(x, s.Like({x.type(), {}}), low, high, interior));
}

void AddConcatenate(Scope& s) {
  const Tensor x = s.Any();
  if (x.rank() == 0) return;
  const int64_t axis = s.random.Below(x.rank());
  Tensors pieces;
  for (int64_t count = s.random.From({1, 1, 1, 2, 3, 9}); count > 0; --count) {
    Shape shape = x.shape();
    shape.dims[axis] = PartOf(s, {shape.dims[axis]})[0];
    pieces.push_back(s.Like(shape));
  }
  pieces.insert(pieces.begin() + s.random.Between(0, std::ssize(pieces)), x);
  s.Add(Concatenate(pieces, axis));
}

void AddDynamicSlice(Scope& s) {
  const Tensor x = s.Any();
  const Dims sizes = PartOf(s, x.dims());
  s.Add(DynamicSlice(x, Starts(s, x.dims(), sizes), sizes));
}

// The update is often made from the array itself, which an update in place must allow for.
void AddDynamicUpdateSlice(Scope& s) {
  const Tensor x = s.Any();
  const Dims sizes = PartOf(s, x.dims());
  const Tensors starts = Starts(s, x.dims(), sizes);
  Tensor update = s.Like({x.type(), sizes});
  if (s.random.OneIn(2)) {
    Tensor old = DynamicSlice(x, s.random.OneIn(2) ? starts : Starts(s, x.dims(), sizes), sizes);
    if (s.random.OneIn(3)) old = Reverse(old, s.random.Subset(Sequence(x.rank())));
    update = s.random.OneIn(3) ? old : Mix(s, old, update);
  }
  s.Add(DynamicUpdateSlice(x, update, starts));
}

struct Indexing {
  Attributes attrs;
  Tensor indices;
  Dims slice_sizes;
  Dims dims;  // Of gather's result or scatter's updates.
  bool is_unique = false;
};

Indexing AnyIndexing(Scope& s, Tensor x) {
  Random& random = s.random;
  const Dims batching = random.OneIn(3) ? random.Subset(Sequence(x.rank())) : Dims{};
  const Dims rest = OtherAxes(x.rank(), batching);
  const Dims collapsed = random.Subset(rest);
  const Dims window = OtherAxes(x.rank(), Join(batching, collapsed));
  const bool is_plain = random.OneIn(2) && !collapsed.empty();
  const Dims mapped = is_plain ? collapsed : random.Shuffled(random.Subset(rest));
  Indexing result{.slice_sizes = is_plain ? x.dims() : PartOf(s, x.dims())};
  for (const int64_t axis : Join(batching, collapsed)) result.slice_sizes[axis] = 1;
  int64_t limit = 0;
  for (const int64_t axis : mapped) {
    limit = std::max(limit, x.dims()[axis] - result.slice_sizes[axis]);
  }

  // An empty slice has its index all the same.
  const int64_t fixed =
      Product(Pick(x.dims(), batching)) * std::max<int64_t>(Product(result.slice_sizes), 1);
  Dims free = s.AnyDims(random.Below(3), 2 + s.profile.elements / fixed);
  result.is_unique = is_plain && mapped.size() == 1 && batching.empty() && random.OneIn(2);
  if (result.is_unique) free = {random.Size(limit + 3)};
  const Dims order = random.Shuffled(Sequence(std::ssize(batching) + std::ssize(free)));
  const Dims batch = Pick(Join(Pick(x.dims(), batching), free), InversePermutation(order));
  const bool is_implicit = mapped.size() == 1 && random.OneIn(2);
  const int64_t vector_axis =
      is_implicit || is_plain ? std::ssize(batch) : random.Between(0, std::ssize(batch));
  Dims index_dims = batch;
  if (!is_implicit) index_dims.insert(index_dims.begin() + vector_axis, std::ssize(mapped));
  Dims index_batching(order.begin(), order.begin() + std::ssize(batching));
  for (int64_t& axis : index_batching) axis += axis >= vector_axis ? 1 : 0;
  if (result.is_unique) {
    Dims positions = random.Shuffled(Sequence(limit + 3, -1));
    positions.resize(free[0]);
    result.indices = s.Input(Literal::FromInts({ElementType::kI32, index_dims}, positions));
  } else {
    result.indices = s.Positions({AnyIndexType(random), index_dims}, limit);
  }

  const int rank = static_cast<int>(batch.size() + window.size());
  const Dims offset_dims = random.Axes(std::ssize(window), rank);
  result.dims = Pick(Join(batch, Pick(result.slice_sizes, window)),
                     InversePermutation(Join(OtherAxes(rank, offset_dims), offset_dims)));
  result.attrs = {
      {Attr::kOffsetDims, offset_dims},       {Attr::kCollapsedSliceDims, collapsed},
      {Attr::kOperandBatchingDims, batching}, {Attr::kStartIndicesBatchingDims, index_batching},
      {Attr::kStartIndexMap, mapped},         {Attr::kIndexVectorDim, vector_axis}};
  return result;
}

void AddGather(Scope& s) {
  const Tensor x = s.AnyFilled(1);
  Indexing indexing = AnyIndexing(s, x);
  indexing.attrs.Set(Attr::kSliceSizes, indexing.slice_sizes);
  s.Add(Emit(Opcode::kGather, {x, indexing.indices}, indexing.attrs)[0]);
}

void AddScatter(Scope& s) {
  Tensors inputs = {s.AnyFilled(1)};
  Indexing indexing = AnyIndexing(s, inputs[0]);
  if (s.random.OneIn(6)) inputs.push_back(s.Like(inputs[0].shape().WithType(s.AnyType())));
  const bool says_unique = indexing.is_unique && s.random.Below(2) == 1;
  if (indexing.is_unique) indexing.attrs.Set(Attr::kUniqueIndices, int64_t{says_unique});
  Tensors updates;
  Shapes scalars;
  std::vector<Opcode> combiners;
  for (Tensor& input : inputs) {
    const ElementType type = input.type();
    updates.push_back(s.Like({type, indexing.dims}));
    scalars.push_back({type, {}});
    const bool adds = IsComplex(type) || s.random.OneIn(2);
    combiners.push_back(adds ? Opcode::kAdd : AnyReducer(s.random, type));
    if (!adds || says_unique) continue;
    // A device may add these atomically, in any order.
    input = s.Summable(input, 2);
    updates.back() = s.Summable(
        updates.back(), 2 * indexing.indices.shape().elements() + 2 * Product(indexing.dims));
  }
  const bool overwrites = indexing.is_unique && s.random.OneIn(2);
  Shapes parameters = scalars;
  parameters.insert(parameters.end(), scalars.begin(), scalars.end());
  const Region region = MakeRegion(s.builder, parameters, [&](const Tensors& p) {
    Tensors results(p.begin() + std::ssize(inputs), p.end());
    for (size_t i = 0; i < results.size() && !overwrites; ++i) {
      results[i] = Apply(combiners[i], {p[i], results[i]});
    }
    return results;
  });
  Tensors operands = inputs;
  operands.push_back(indexing.indices);
  operands.insert(operands.end(), updates.begin(), updates.end());
  for (const Tensor result : Emit(Opcode::kScatter, operands, indexing.attrs, {region})) {
    s.Add(result);
  }
}

void AddInput(Scope& s) {
  s.Add(s.Fresh({s.AnyType(), s.AnyDims(s.random.Below(5), s.profile.elements)}));
}

}  // namespace

const Recipes& MovementRecipes() {
  static const Recipes recipes = {AddReshape,
                                  AddReshape,
                                  AddTranspose,
                                  AddTranspose,
                                  AddReverse,
                                  AddBroadcast,
                                  AddSlice,
                                  AddSlice,
                                  AddPad,
                                  AddConcatenate,
                                  AddDynamicSlice,
                                  AddDynamicUpdateSlice,
                                  AddDynamicUpdateSlice,
                                  AddGather,
                                  AddScatter,
                                  AddInput};
  return recipes;
}

}  // namespace tenon::test
