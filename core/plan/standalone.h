// A plan as the tables of tenon_standalone.h.
#pragma once

#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/plan/step_table.h"

namespace tenon {

// Refuses a program that needs the host or other devices, by the first op that does.
absl::Status CheckStandsAlone(const Program& program);

// Providers that refuse everything, so that an op is expanded or else named in an error.
CallProviders NoCallProviders();

struct PlanTables : StepTable {
  std::vector<TenonSlot> slots;
  std::string constants;
};

// The plan is of a program that passed the check, and was compiled with those providers.
absl::StatusOr<PlanTables> Tabulate(const Plan& plan);

}  // namespace tenon
