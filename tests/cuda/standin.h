// Reaches whichever driver the loader finds. Only the stand-in counts calls and injects errors.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "tests/cuda_standin/control.h"

// Null if there is no driver or it lacks the function.
#define DRIVER_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(::tenon::test::DriverSymbol(#name))

#define REQUIRE_STANDIN() \
  if (!::tenon::test::IsStandin()) GTEST_SKIP() << "the driver is not the stand-in"

namespace tenon::test {

inline void* DriverSymbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver ? dlsym(driver, name) : nullptr;
}

inline bool IsStandin() { return DRIVER_FUNCTION(cudaStandinCount) != nullptr; }

inline void FailCall(const char* function, int64_t nth, int code) {
  DRIVER_FUNCTION(cudaStandinFailCall)(function, nth, code);
}

inline void ClearFailures() { DRIVER_FUNCTION(cudaStandinClearFailures)(); }

// How much one of the stand-in's counts has grown. With a real driver, 0.
class Counter {
 public:
  explicit Counter(const char* name) : name_(name), start_(Read()) {}
  int64_t operator()() const { return Read() - start_; }

 private:
  int64_t Read() const { return IsStandin() ? DRIVER_FUNCTION(cudaStandinCount)(name_) : 0; }

  const char* name_;
  int64_t start_;
};

// Expects all that the driver makes during its life to be gone by the end.
class LeakCheck {
 public:
  LeakCheck() {
    for (const char* name : {"live_allocations", "live_pinned", "live_pools", "live_streams",
                             "live_events", "live_modules", "live_graphs", "live_graph_execs"}) {
      counters_.emplace(name, Counter(name));
    }
  }
  ~LeakCheck() {
    if (IsStandin()) ClearFailures();
    for (const auto& [name, growth] : counters_) EXPECT_EQ(growth(), 0) << name;
  }

 private:
  std::map<std::string, Counter> counters_;
};

}  // namespace tenon::test
