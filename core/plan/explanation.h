// The work of a plan's parts and what holds its memory, for reports.
#pragma once

#include <string>
#include <vector>

#include "core/plan/labels.h"
#include "core/target/cost_model.h"
#include "core/target/target.h"

namespace tenon {

struct Explanation {
  struct Kernel {
    std::string results = {};          // Their shapes.
    std::vector<int32_t> inputs = {};  // The kernels that wrote what it reads.
    std::string strategies = {};       // As in TenonKernelReport.
    Cost cost = {};                    // Of one call.
    double calls = 1;                  // In one run.
    double peak_share = 1;             // Of the device's nominal rate, the most that it can use.
  };
  // Memory that is in use when the most is.
  struct Holder {
    Slot slot;
    Shape shape;
    int32_t writer = -1;  // The first kernel to write it.
  };

  double flops_per_second = 0;
  double bytes_per_second = 0;
  std::vector<Kernel> kernels;  // One for each part.
  std::vector<Holder> holders;  // The largest first.
};

// What one run of the action costs. A loop of unknown length counts as one trip, and a branch as
// all of its arms.
Cost CostOf(const Action& action, const BufferedProgram& program);

Explanation Explain(const BufferedProgram& program, const PartActions& parts, const Plan& plan,
                    const Target& target);

}  // namespace tenon
