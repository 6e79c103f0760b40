// Evaluates a per-device program on all of its devices, op by op in lockstep.
#pragma once

#include <deque>
#include <vector>

#include "core/base/status.h"
#include "core/ir/graph.h"

namespace tenon::reference {

struct Device {
  std::vector<Literal> arguments;
  std::deque<Literal> from_host = {};  // What infeed and recv from the host take, in turn.
  std::vector<Literal> to_host = {};   // What outfeed and send to the host gave.
  std::vector<Literal> results = {};
};

// It is an error if a device reaches a collective that another of its group does not, or waits for
// what has not been sent.
absl::Status EvaluateOnDevices(const Graph& graph, std::vector<Device>& devices);

}  // namespace tenon::reference
