// How attributes are spelled in text, for the printer and the importer alike.
#pragma once

#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "core/ir/ops/attributes.h"
#include "core/ir/ops/op_table.h"

namespace tenon {

enum class AttrKind : uint8_t { kInt, kBool, kEnum, kFloat, kInts, kString, kArray };

AttrKind KindOf(Attr key);
std::optional<Attr> AttrNamed(absl::string_view name);

struct EnumSyntax {
  const char* name;                          // As in #stablehlo<name ENUMERATOR>.
  std::span<const char* const> enumerators;  // Indexed by value.
};
EnumSyntax EnumSyntaxOf(Attr key);  // Of an attribute whose kind is kEnum.

// Whether the value says no more than its absence would, as false and an empty list do.
bool IsImplied(Attr key, const AttrValue& value);

// The numbers and enumerators that the text of an op must state even if they are zero.
std::vector<Attr> StatedAttrs(Opcode opcode);

}  // namespace tenon
