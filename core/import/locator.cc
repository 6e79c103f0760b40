#include "core/import/locator.h"

#include <memory>
#include <utility>

#include "absl/strings/match.h"

namespace tenon::source {

Locator::Locator(absl::string_view source_name)
    : whole_source_(std::make_shared<const std::string>(source_name)) {}

Location Locator::LocationOf(const Operation& op) {
  return std::make_shared<const Site>(PositionOf(op), PathOf(op.place));
}

SharedText Locator::PositionOf(const Operation& op) {
  if (SharedText line = LineOf(op.place)) return line;
  if (op.line == 0) return whole_source_;
  return std::make_shared<const std::string>(
      absl::StrCat(*whole_source_, ":", op.line, ":", op.column));
}

absl::Status Locator::Blame(const Operation& op, absl::Status error) {
  if (error.ok() || std::exchange(blamed_, true)) return error;
  return absl::Status(error.code(),
                      absl::StrCat(op.name, " at ", *PositionOf(op), ": ", error.message()));
}

absl::Status Locator::AlreadyBlamed(absl::Status error) {
  blamed_ = true;
  return error;
}

SharedText Locator::LineOf(const Place* place, int depth) {
  if (!place || depth > kMaxNesting) return nullptr;
  if (place->line) return place->line;
  if (const auto [known, is_new] = lines_.try_emplace(place); !is_new) return known->second;
  for (const Place* part : place->within) {
    if (SharedText line = LineOf(part, depth + 1)) return lines_[place] = std::move(line);
  }
  return nullptr;
}

// The outermost name, but for the kind of op that JAX may put around it, such as "debug_print:".
SharedText Locator::PathOf(const Place* place) {
  for (int depth = 0; place && depth < kMaxNesting; ++depth) {
    if (!place->name.empty() && !absl::EndsWith(place->name, ":")) {
      SharedText& path = paths_[place];
      if (!path) path = std::make_shared<const std::string>(place->name, 0, kMaxPathLength);
      return path;
    }
    place = place->within.empty() ? nullptr : place->within[0];
  }
  return nullptr;
}

}  // namespace tenon::source
