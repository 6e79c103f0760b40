// The scope and source lines of a plan's part, as the C strings of a report or a trace.
#pragma once

#include <string>
#include <vector>

#include "core/plan/source_map.h"

namespace tenon {

class PartTexts {
 public:
  PartTexts(const SourceMap& sources, int32_t part)
      : scope_(sources.ScopeOf(part)), lines_(sources.LinesOf(part)) {
    for (const std::string& line : lines_) line_pointers_.push_back(line.c_str());
  }
  PartTexts(const PartTexts&) = delete;
  PartTexts& operator=(const PartTexts&) = delete;

  const char* scope() const { return scope_.c_str(); }
  const std::vector<const char*>& lines() const { return line_pointers_; }

 private:
  const std::string scope_;
  const std::vector<std::string> lines_;
  std::vector<const char*> line_pointers_;
};

}  // namespace tenon
