// The services that an FFI handler may ask for while it is called.
#pragma once

#include <memory>

#include "c_api/tenon_calls.h"
#include "run_context.h"

namespace tenon::pjrt::ffi {

// What instantiating a handler left for its runs.
struct State {
  int64_t type = 0;
  std::shared_ptr<void> object;
};

struct Invocation {
  const TenonCustomCall& call;
  const RunContext* run;  // Null while instantiating.
  State state;
};

// Completes the frame, and returns when the handler's work has ended. Throws its error.
void Invoke(Handler handler, Frame& frame, Invocation& invocation);

}  // namespace tenon::pjrt::ffi
