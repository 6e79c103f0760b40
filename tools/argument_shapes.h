#pragma once

#include <map>
#include <vector>

#include "c_api/tenon.h"
#include "commands.h"

namespace tenon::tools {

// The shapes that the command line gives a shape-polymorphic program: by --shape, and by its files.
class ArgumentShapes {
 public:
  explicit ArgumentShapes(const Flags& flags);
  ArgumentShapes(const ArgumentShapes&) = delete;
  ArgumentShapes& operator=(const ArgumentShapes&) = delete;

  // By parameter; null where there is none.
  const std::vector<const TenonShape*>& list() const { return list_; }

 private:
  std::map<size_t, std::pair<std::vector<int64_t>, TenonShape>> shapes_;
  std::vector<const TenonShape*> list_;
};

}  // namespace tenon::tools
