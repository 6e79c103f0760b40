// A plan's labels, read against one of the programs that share the plan.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/plan/labels.h"

namespace tenon {

// Keeps the program's name and locations, and nothing else of it.
class SourceMap {
 public:
  SourceMap(std::shared_ptr<const Labels> labels, const Program& program);

  const std::string& program_name() const { return program_name_; }
  const std::vector<Label>& labels() const { return labels_->parts; }
  // Roughly the memory that this keeps in use.
  size_t footprint() const;

  // That of the part's first op, or empty.
  absl::string_view PositionOf(int32_t part) const;
  // Those of all its ops, each once, such as "model.py:12".
  std::vector<std::string> LinesOf(int32_t part) const;
  // "jit(step)/encoder", or for ops of several scopes "jit(step)/{encoder, decoder}".
  std::string ScopeOf(int32_t part) const;

 private:
  struct Source {
    Location location;
    int32_t call = -1;  // The innermost one around it.
  };

  absl::string_view NearestLine(int32_t source) const;
  Location InsideItsCalls(int32_t source) const;

  const std::shared_ptr<const Labels> labels_;
  const std::string program_name_;
  std::vector<Source> sources_;  // By address.
};

}  // namespace tenon
