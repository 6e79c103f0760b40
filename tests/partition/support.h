// Runs programs for several devices on the reference evaluator.
#pragma once

#include <gmock/gmock.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/passes/partition/device_program.h"
#include "core/reference/devices.h"

namespace tenon::test {

using Literals = std::vector<Literal>;
using ::testing::HasSubstr;

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// In `text`, $I is an i32 scalar, $2 a vector of two, and $ADD and $FOLD are reducers of them: a +
// b and 10 * a + b.
Program Parse(const std::string& text);

// As the runtime gets its collectives.
Region Lowered(const Program& per_device);
std::vector<const Op*> Find(const Graph& graph, Opcode opcode);  // In regions too.
// Its collectives in order, as in "all_gather all_reduce".
std::string CollectivesOf(const Graph& graph);

Dims IntsOf(const Literal& literal);
// Small whole numbers, on which arithmetic is exact.
Literals ArgumentsFor(const Graph& graph, int seed = 0);

// Gives each device its tiles of the arguments, runs the lowered program, and puts the results
// together. Copies of a tile must agree.
Literals RunInTiles(const Program& per_device, const Literals& arguments);

}  // namespace tenon::test
