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
// Of an error that is raised to someone who waited for an array.
void NoteSeen(std::string_view message);

enum class Whose : uint8_t { kThisThread, kEndedThreads, kAllThreads };
// Waits for one of their runs, for up to that long. Returns whether there was none to wait for.
bool AwaitRuns(Whose whose, int32_t timeout_ms);

bool IsNotedFailure(std::string_view message);

// A thread's next call raises the failures of its runs without results. Its barrier raises those of
// all its runs, and of any thread's runs without results.
enum class Occasion : uint8_t { kNextCall, kBarrier };
// The oldest unseen failure to raise, which now counts as seen; or null.
std::shared_ptr<const Error> TakeUnseenFailure(Occasion occasion);

}  // namespace tenon::pjrt
