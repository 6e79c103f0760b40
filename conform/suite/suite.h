// The cases that need no files.
#pragma once

#include <algorithm>

#include "conform/direct/device.h"
#include "conform/test_case.h"

namespace tenon::test {

using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;

// Thrown by a case that does not apply to the plugin.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Suite {
  // Adds a case that drives the plugin's table, on a backend of its own.
  void Add(const std::string& name, Rule rule, const std::function<void(Device&)>& body);
  // The same, named after the rule.
  void AddRule(Rule rule, const std::string& name, const std::function<void(Device&)>& body);
  // One case of an opcode. `body` runs for several lane counts, or for all that the device admits.
  void AddOpcode(const std::string& name, ElementType type,
                 const std::function<void(Device&, int lanes)>& body);

  bool Has(ElementType type) const { return description.element_types >> int(type) & 1; }
  // The types of values in the device's kernels, without BOOL.
  std::vector<ElementType> NumberTypes() const;

  std::string plugin;  // A path.
  TenonDeviceDescription description;
  bool is_thorough = false;
  TestCases cases = {};
};

void AddSetupCases(Suite& suite);
void AddWorkCases(Suite& suite);
void AddExtensionCases(Suite& suite);
void AddClaimCases(Suite& suite);
void AddArithmeticCases(Suite& suite);
void AddLaneCases(Suite& suite);
void AddControlCases(Suite& suite);
void AddGroupCases(Suite& suite);
void AddMatrixCases(Suite& suite);
void AddOpCases(Suite& suite);

// `first`, `first` + 1...
Ints Counting(size_t count, int32_t first = 0);

// Element i of binding 1 becomes that of binding 0 plus `step`, in task i.
Function Increment(const Device& device, int step = 1);

template <typename Array>
void RequireEqual(const Array& actual, const Array& expected, const std::string& what) {
  if (actual == expected) return;
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  Require(false, what, ": element ", got - actual.begin(), " is ", +*got, ", not ", +*wanted);
}

}  // namespace tenon::test
