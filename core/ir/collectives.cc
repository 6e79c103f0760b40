#include "core/ir/collectives.h"

#include <algorithm>

namespace tenon {

Literal ToTable(const Groups& groups) {
  size_t width = 0;
  for (const Dims& group : groups) width = std::max(width, group.size());
  Dims cells;
  for (const Dims& group : groups) {
    cells.insert(cells.end(), group.begin(), group.end());
    cells.insert(cells.end(), width - group.size(), -1);
  }
  return Literal::FromInts({ElementType::kI64, {std::ssize(groups), static_cast<int64_t>(width)}},
                           cells);
}

Groups FromTable(const Literal& table) {
  const Shape& shape = table.shape();
  if (shape.rank() != 2 || shape.elements() == 0) return {};
  Groups groups(shape.dims[0]);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    if (const int64_t cell = table.IntAt(i); cell != -1) groups[i / shape.dims[1]].push_back(cell);
  }
  return groups;
}

Groups GroupsOf(const Op& op) { return FromTable(op.attrs.Array(Attr::kDeviceGroups)); }

bool IsDeviceTransfer(const Op& op) {
  return (op.opcode == Opcode::kSend || op.opcode == Opcode::kRecv) &&
         !op.attrs.Bool(Attr::kIsHostTransfer);
}

Opcode ReductionOf(const Op& op) { return op.regions[0]->results[0].op->opcode; }

}  // namespace tenon
