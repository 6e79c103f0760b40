// A custom call's dictionary of attributes, with the types of its numbers.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/base/status.h"
#include "core/ir/element_type.h"

namespace tenon {

struct CallAttribute {
  // Stored in files, and equal to TenonConfigKind.
  enum class Kind : uint8_t { kOther, kScalar, kArray, kString, kDictionary, kList };

  std::string name;
  Kind kind = Kind::kOther;
  ElementType type = ElementType::kInvalid;  // Of a scalar or an array.
  std::vector<char> bytes = {};              // Of those, or of a string.
  std::vector<CallAttribute> items = {};
};

// An op holds the dictionary in this form, as Attr::kCallAttributes.
std::string Pack(const CallAttribute& dictionary);
// Empty text is the empty dictionary.
absl::StatusOr<CallAttribute> UnpackCallAttributes(absl::string_view packed);

}  // namespace tenon
