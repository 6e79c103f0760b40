// A program with its arguments: made at random, checked and shrunk.
#pragma once

#include <functional>
#include <string>

#include "conform/programs/client.h"
#include "core/ir/program.h"

namespace tenon::test {

struct Case {
  Program program;
  Literals arguments;
  int threads = 1;
};

struct CaseOptions {
  int64_t max_elements;
  bool sums_are_exact = true;
};

absl::StatusOr<Case> RandomCase(uint64_t seed, const CaseOptions& options);

// A small case in which `opcode`, which is not elementwise, works on `type`. Fails with kNotFound
// if no recipe makes one. A tame case has small integers for its arguments.
absl::StatusOr<Case> RandomCaseOf(Opcode opcode, ElementType type, bool is_tame);

// What is wrong, or nothing.
using Property = std::function<std::string(const Case&)>;

std::string CompareWithReference(const Case& test, const std::string& plugin);
std::string CompareThreadCounts(const Case& test, const std::string& plugin);

// Cuts a failing case down, and returns the failure with the program and its small arguments.
std::string ShrinkAndDescribe(Case test, const Property& property);

}  // namespace tenon::test
