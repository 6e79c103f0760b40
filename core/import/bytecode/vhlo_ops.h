// The versioned ops of portable artifacts, from StableHLO 1.0 to 1.27.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace tenon::source {

struct VhloOp {
  // StableHLO's name, or if Tenon does not know this version of the op, VHLO's.
  std::string name;

  // Bytecode stores an op's own attributes without names, in this order.
  std::vector<absl::string_view> attributes;
};

VhloOp LookUpVhloOp(absl::string_view versioned_name);  // "gather_v2"

}  // namespace tenon::source
