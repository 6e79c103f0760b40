// The layouts of a program's parameters and results.
#pragma once

#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "core/base/status.h"
#include "core/ir/program.h"

// Each order lists all the axes of its array, from minor to major.
struct TenonLayout {
  std::vector<tenon::Dims> parameters;
  std::vector<tenon::Dims> results;
  std::string text = {};
};

namespace tenon {

TenonLayout LayoutOf(const Signature& signature);

// The copy shares the program's graph.
absl::StatusOr<Program> WithLayout(Program program, const TenonLayout& layout);

}  // namespace tenon
