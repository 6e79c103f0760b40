// From HLO instructions to StableHLO ops.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "core/import/hlo/syntax.h"

namespace tenon::source::hlo {

// What the translation of one document shares. An error stays in the scanner.
struct DocumentState {
  TextScanner& in;
  Module& module;
  absl::flat_hash_map<absl::string_view, const Computation*> computations = {};
  absl::flat_hash_map<int64_t, const Place*> stack_frames = {};
};

// A func.func with a parameter or result for each leaf of the computation's.
Operation TranslateComputation(const Computation& computation, DocumentState& context);

}  // namespace tenon::source::hlo
