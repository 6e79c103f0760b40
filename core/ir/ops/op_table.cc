#include "core/ir/ops/op_table.h"

#include <iterator>

#include "absl/container/flat_hash_map.h"

namespace tenon {
namespace {

constexpr OpInfo kOps[] = {
#define TENON_OP_INFO(enumerator, name, operand_count, kind, types, rule) \
  {name, operand_count, OpKind::kind, OperandTypes::types},
    TENON_OPS(TENON_OP_INFO)
#undef TENON_OP_INFO
};

}  // namespace

const OpInfo& InfoOf(Opcode opcode) { return kOps[static_cast<int>(opcode)]; }

std::optional<Opcode> OpcodeNamed(absl::string_view name) {
  static const auto* const kByName = [] {
    auto* by_name = new absl::flat_hash_map<absl::string_view, Opcode>;
    for (size_t i = 0; i < std::size(kOps); ++i) (*by_name)[kOps[i].name] = static_cast<Opcode>(i);
    return by_name;
  }();
  const auto found = kByName->find(name);
  return found == kByName->end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tenon
