#include "conform/random/op_lists.h"

#include <algorithm>
#include <cmath>

#include "conform/random/scope.h"
#include "core/reference/evaluate.h"

namespace tenon::test {
namespace {

bool IsRoundable(Opcode opcode) {
  if (!InfoOf(opcode).IsMathFunction()) return false;
  Builder builder;
  const Shape shape = {ElementType::kF64, {2 * static_cast<int64_t>(Scope::kSmall) + 1}};
  const Tensor quarters = Apply(opcode, {Iota(builder, shape, 0) - Scope::kSmall}) * 4;
  const Region graph = builder.Finish({quarters}).value();
  const reference::Array values = reference::EvaluatePrecisely(*graph, {}).value()[0];
  return std::ranges::all_of(values.elements, [](const reference::Scalar& value) {
    return std::abs(std::remainder(value.number.real(), 1)) < 0.499;
  });
}

}  // namespace

std::vector<Opcode> ElementwiseOps() {
  std::vector opcodes = {
#define TENON_OPCODE(enumerator, ...) Opcode::enumerator,
      TENON_OPS(TENON_OPCODE)
#undef TENON_OPCODE
  };
  std::erase_if(opcodes, [](Opcode opcode) { return InfoOf(opcode).kind != OpKind::kElementwise; });
  return opcodes;
}

const std::vector<Opcode>& RoundableFunctions() {
  static const std::vector<Opcode> functions = [] {
    std::vector<Opcode> opcodes = ElementwiseOps();
    std::erase_if(opcodes, [](Opcode opcode) { return !IsRoundable(opcode); });
    return opcodes;
  }();
  return functions;
}

}  // namespace tenon::test
