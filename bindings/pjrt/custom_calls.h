// Serves a program's custom calls by FFI handlers, and those that stand for Python's callbacks.
#pragma once

#include <deque>
#include <optional>

#include "c_api/tenon_calls.h"
#include "ffi_api.h"
#include "ffi_frame.h"
#include "ffi_registry.h"

namespace tenon::pjrt {

// For clients whose runs have a RunContext.
const TenonCallProvider& CallProvider();

// The custom calls of one executable.
class CallSites {
 public:
  // Instantiates their handlers, and throws if one fails.
  explicit CallSites(const TenonExecutable* executable);

  bool empty() const { return sites_.empty(); }
  bool calls_python() const { return calls_python_; }

  void Call(const TenonCustomCall& call, const RunContext& run) const;

 private:
  struct Site {
    ffi::Handler handler = nullptr;
    std::optional<ffi::Attributes> attributes;
    ffi::State state;
  };

  static void Instantiate(const TenonCustomCall& call, ffi::Handlers handlers, Site& site);

  std::deque<Site> sites_;
  bool calls_python_ = false;
};

}  // namespace tenon::pjrt
