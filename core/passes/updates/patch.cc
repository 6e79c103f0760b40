#include "core/passes/updates/patch.h"

#include <algorithm>

#include "core/ir/reducer.h"
#include "core/ir/storage.h"
#include "core/passes/scatter_layout.h"

namespace tenon {
namespace {

constexpr size_t kMaxPatches = 32;
// In elements of a pass over the whole array: what a patch costs, and each element of one.
constexpr int64_t kCostOfPatch = 64;
constexpr int64_t kCostOfPatchedElement = 4;

}  // namespace

bool Patch::Is(const Op& op) {
  if (op.opcode == Opcode::kDynamicUpdateSlice) return true;
  return op.opcode == Opcode::kScatter && op.result_count() == 1 &&
         op.operands[0].type() == op.shape().type && op.operands[2].type() == op.shape().type;
}

bool Patch::Overwrites() const {
  return !is_scatter() || op_->regions[0]->results[0] == op_->regions[0]->parameters[1];
}

bool Patch::Adds() const { return is_scatter() && SimpleReducer(*op_->regions[0]) == Opcode::kAdd; }

bool Patch::CopiesOntoZeros() const {
  if (!is_scatter()) return true;
  const GatherAxes axes = GatherAxes::Of(*op_);
  const int64_t windows = elements() / Product(Pick(update().dims(), axes.offsets));
  return (Overwrites() || Adds()) && windows == Product(Pick(before().dims(), axes.operand_batch));
}

Tensors Patch::OperandsFor(Tensor array) const {
  Tensors operands = ToTensors(*array.builder, op_->operands);
  operands[0] = Reshape(array, before().dims());
  return operands;
}

Tensor Patch::Read(Tensor array) const {
  const Tensors operands = OperandsFor(array);
  if (is_scatter()) return ScatterLayout(operands, op_->attrs).Gather(operands[0]);
  return DynamicSlice(operands[0], {operands.begin() + 2, operands.end()}, update().dims());
}

Tensor Patch::Write(Tensor array, Tensor values) const {
  Tensors operands = OperandsFor(array);
  operands[is_scatter() ? 2 : 1] = values;
  std::vector<Region> regions;
  if (is_scatter()) {
    const Shape scalar = {array.type(), {}};
    regions = {MakeRegion(*array.builder, {scalar, scalar},
                          [](const Tensors& pair) { return Tensors{pair[1]}; })};
  }
  return Reshape(Emit(op_->opcode, operands, op_->attrs, regions)[0], array.dims());
}

Tensor Patch::ApplyTo(Tensor array) const {
  return Reshape(Emit(op_->opcode, OperandsFor(array), op_->attrs, op_->regions)[0], array.dims());
}

bool Patch::CanDropWindows(Value mask) const {
  if (!is_scatter() || mask.op->opcode != Opcode::kBroadcast || mask.dims() != before().dims()) {
    return false;
  }
  const GatherAxes axes = GatherAxes::Of(*op_);
  const Dims& varying = mask.op->attrs.Ints(Attr::kBroadcastDimensions);
  const Dims window_axes = axes.WindowAxes(mask.rank());
  return !axes.indexed.empty() && !IsUnsigned(op_->operands[1].type()) &&
         std::ranges::none_of(varying, [&](int64_t axis) { return Contains(window_axes, axis); });
}

// A scatter ignores a window that starts outside the array.
Tensor Patch::DropWindows(Tensor mask, Tensor array) const {
  const GatherAxes axes = GatherAxes::Of(*op_);
  Tensors operands = OperandsFor(array);
  Tensor& starts = operands[1];
  Dims corner = update().dims();
  for (const int64_t axis : axes.offsets) corner[axis] = 1;
  const Tensor of_windows = Slice(Read(mask), Dims(corner.size(), 0), corner);
  const Dims batch = OtherAxes(
      starts.rank(), axes.index_vector < starts.rank() ? Dims{axes.index_vector} : Dims{});
  const Tensor applies =
      Broadcast(Reshape(of_windows, Pick(starts.dims(), batch)), starts.dims(), batch);
  starts = Select(applies, starts, SplatLike(starts, -1));
  Attributes attrs;
  axes.WriteTo(attrs);
  return Reshape(Emit(Opcode::kScatter, operands, attrs, op_->regions)[0], array.dims());
}

Tensor Patch::ApplyWhere(Tensor mask, Tensor array) const {
  if (CanDropWindows(mask)) return DropWindows(mask, array);
  const Tensor applies = Read(mask);
  if (Overwrites()) return Write(array, Select(applies, {update(), array.builder}, Read(array)));
  const Tensor applied = ApplyTo(array);
  return Write(applied, Select(applies, Read(applied), Read(array)));
}

Patches PatchesBehind(Value value) {
  Patches patches;
  for (value = BeforeReshapes(value); Patch::Is(*value.op) && patches.size() < kMaxPatches;) {
    value = BeforeReshapes(patches.emplace_back(*value.op).before());
  }
  std::ranges::reverse(patches);
  return patches;
}

bool AreSparse(const Patches& patches, int64_t array_elements) {
  int64_t cost = 0;
  for (const Patch& patch : patches)
    cost += kCostOfPatch + kCostOfPatchedElement * patch.elements();
  return !patches.empty() && cost <= array_elements;
}

}  // namespace tenon
