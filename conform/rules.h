// The numbered rules of docs/plugins.md.
#pragma once

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace tenon::test {

enum class Rule : char {
  kTable = 1,
  kBackends,
  kDescription,
  kCode,
  kPrograms,
  kAllocation,
  kTransfers,
  kDispatch,
  kCopy,
  kBounds,
  kOrder,
  kFences,
  kFree,
  kErrors,
  kThreads,
  kFloatMode,
  kExtensions,
  kOpcodes,
  kResults,
};

// The word that the guide puts after the number.
inline const char* NameOf(Rule rule) {
  constexpr const char* kNames[] = {"table",      "backends",   "description", "code",   "programs",
                                    "allocation", "transfers",  "dispatch",    "copy",   "bounds",
                                    "order",      "fences",     "free",        "errors", "threads",
                                    "rounding",   "extensions", "opcodes",     "results"};
  return kNames[static_cast<int>(rule) - 1];
}

// Thrown for a broken rule that need not be the one that the case is about.
struct Violation : std::runtime_error {
  Violation(Rule rule, const std::string& message) : std::runtime_error(message), rule(rule) {}
  Rule rule;
};

// Fails the case, under its own rule, unless `holds`.
template <typename... Parts>
void Require(bool holds, const Parts&... otherwise) {
  if (!holds) throw std::runtime_error(absl::StrCat(otherwise...));
}

}  // namespace tenon::test
