#pragma once

#include <map>
#include <string>
#include <vector>

#include "c_api/tenon.h"

namespace tenon::tools {

// The shapes that the command line gives a program's parameters.
class ArgumentShapes {
 public:
  // Those of the .npy `files`, in order, except where a --shape option among `stated` differs.
  ArgumentShapes(const std::vector<std::string>& stated, const std::vector<std::string>& files);
  ArgumentShapes(const ArgumentShapes&) = delete;
  ArgumentShapes& operator=(const ArgumentShapes&) = delete;

  // By parameter; null where there is none.
  const std::vector<const TenonShape*>& list() const { return list_; }

 private:
  std::map<size_t, std::pair<std::vector<int64_t>, TenonShape>> shapes_;
  std::vector<const TenonShape*> list_;
};

}  // namespace tenon::tools
