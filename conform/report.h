// Tells people and programs how a run went.
#pragma once

#include <map>

#include "conform/test_case.h"

namespace tenon::test {

class Report {
 public:
  Report(size_t case_count, bool is_verbose) : case_count_(case_count), is_verbose_(is_verbose) {}

  // Prints a failure at once, and shows progress.
  void Add(const std::string& name, Rule rule, const Outcome& outcome);
  void PrintSummary() const;
  std::string JUnit(const std::string& plugin) const;

  int Count(Verdict verdict) const;

 private:
  struct Entry {
    Rule rule;
    Outcome outcome;
  };

  size_t case_count_;
  bool is_verbose_;
  std::multimap<std::string, Entry> entries_;
};

}  // namespace tenon::test
