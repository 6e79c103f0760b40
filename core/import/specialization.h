// What a function or loop of a shape-polymorphic program learns from its caller.
#pragma once

#include <map>

#include "core/import/read_program.h"
#include "core/import/source_module.h"
#include "core/ir/builder.h"

namespace tenon::source {

// Whether it is an array that leaves a size open.
bool IsDynamic(const Type& type);

// Both are by position among the flattened parameters, and empty for a static program.
struct Specialization {
  ArgumentSizes sizes = {};
  std::map<int64_t, int64_t> constants = {};

  auto operator<=>(const Specialization&) const = default;
};

// Takes from `arguments` only what `block` needs, so that its calls share graphs where they can.
// If it `takes_sizes`, those are the constants among its leading integer scalars.
Specialization SpecializationFor(const Module& module, const Block& block, const Values& arguments,
                                 bool takes_sizes);

// Declares the block's parameters, and returns the values that stand for each of its arguments.
absl::StatusOr<std::vector<Values>> AddParameters(const Module& module, const Block& block,
                                                  const Specialization& given, Builder& builder);

}  // namespace tenon::source
