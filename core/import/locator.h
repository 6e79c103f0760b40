// Says where in their source ops are, for graphs and for errors.
#pragma once

#include <string>
#include <unordered_map>

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

class Locator {
 public:
  explicit Locator(absl::string_view source_name);

  const std::string& source_name() const { return *whole_source_; }

  // Its position is its debug location's, or else that in the text, or else the source's name.
  Location LocationOf(const Operation& op);

  // Begins an error with the op, unless it already names one further in.
  absl::Status Blame(const Operation& op, absl::Status error);
  // Passes on an error that names its op, as a builder's do.
  absl::Status AlreadyBlamed(absl::Status error);

 private:
  SharedText PositionOf(const Operation& op);
  // The first position in a file among those that `place` is made of.
  SharedText LineOf(const Place* place, int depth = 0);
  SharedText PathOf(const Place* place);

  const SharedText whole_source_;
  std::unordered_map<const Place*, SharedText> lines_;
  std::unordered_map<const Place*, SharedText> paths_;
  bool blamed_ = false;  // An import ends at its first error.
};

}  // namespace tenon::source
