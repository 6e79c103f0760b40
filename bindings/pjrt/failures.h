// The failures of runs that call back, and whether the user has seen each.
//
// JAX remembers only a device's last such run. Alone it would lose an earlier failure, and raise
// the last one again after the user has handled it.
#pragma once

#include <memory>
#include <string_view>

#include "error.h"
#include "event.h"

namespace tenon::pjrt {

// Of a run that this thread started. `has_results` says whether an array can carry its failure.
void NoteRun(SharedEvent done, bool has_results);
// Of an error that goes to someone who waited for an array.
void NoteSeen(const Error& error);

bool IsNotedFailure(std::string_view message);

enum class Among : uint8_t { kAllRuns, kRunsWithoutResults };
// The oldest unseen failure of this thread's runs, which now counts as seen; or null.
std::shared_ptr<const Error> TakeUnseenFailure(Among among);

}  // namespace tenon::pjrt
