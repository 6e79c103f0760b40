#include "core/import/locator.h"

#include <memory>
#include <utility>

namespace tenon::source {

Locator::Locator(absl::string_view source_name)
    : whole_source_(std::make_shared<const std::string>(source_name)) {}

Location Locator::LocationOf(const Operation& op) {
  if (Location line = LineOf(op.place)) return line;
  if (op.line == 0) return whole_source_;
  return std::make_shared<const std::string>(
      absl::StrCat(*whole_source_, ":", op.line, ":", op.column));
}

absl::Status Locator::Blame(const Operation& op, absl::Status error) {
  if (error.ok() || std::exchange(blamed_, true)) return error;
  return absl::Status(error.code(),
                      absl::StrCat(op.name, " at ", *LocationOf(op), ": ", error.message()));
}

absl::Status Locator::AlreadyBlamed(absl::Status error) {
  blamed_ = true;
  return error;
}

Location Locator::LineOf(const Place* place, int depth) {
  if (!place || depth > kMaxNesting) return nullptr;
  if (place->line) return place->line;
  if (const auto [known, is_new] = lines_.try_emplace(place); !is_new) return known->second;
  for (const Place* part : place->within) {
    if (Location line = LineOf(part, depth + 1)) return lines_[place] = std::move(line);
  }
  return nullptr;
}

}  // namespace tenon::source
