// Makes small programs, and counts what is in the result.
#pragma once

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "absl/strings/str_replace.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/ir/tensor.h"
#include "core/passes/pipeline.h"
#include "core/plan/compile.h"

namespace tenon::test {

inline const Target kVectorTarget = {.parallel_units = 4, .vector_bytes = 32};
inline const Target kGpuTarget = {.parallel_units = 8,
                                  .vector_bytes = 16,
                                  .subgroup_size = 32,
                                  .max_group_size = 1024,
                                  .shared_bytes = 48 << 10};

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// In `text`, "$T" stands for `type`.
inline Program Parse(const std::string& text, const std::string& type = "tensor<256x512xf32>") {
  return Must(ReadProgram(absl::StrReplaceAll(text, {{"$T", type}}), "test.mlir"));
}

// The program whose results `body` builds from parameters of these shapes.
inline Program Build(const Shapes& shapes, const std::function<Tensors(const Tensors&)>& body) {
  Builder builder;
  Tensors parameters;
  for (const Shape& shape : shapes) parameters.push_back({builder.Parameter(shape), &builder});
  return Parse(Print(*Must(builder.Finish(ToValues(body(parameters))))));
}

inline Region Optimized(const Program& program, const Target& target = kVectorTarget) {
  return Must(RunPasses(program.main, target, {.verify_each_pass = true}));
}

// In regions too.
inline int Count(const Graph& graph, Opcode opcode) {
  int count = 0;
  for (const auto& op : graph.ops) {
    count += op->opcode == opcode ? 1 : 0;
    for (const Region& region : op->regions) count += Count(*region, opcode);
  }
  return count;
}

}  // namespace tenon::test
