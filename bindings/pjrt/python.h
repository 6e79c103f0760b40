// What the adapter does only for JAX, once Tenon's Python package has asked for it. The exported
// functions are private to that package.
#pragma once

#include <cstdint>

#include "c_api/tenon.h"

namespace tenon::pjrt {

bool ServesPython();
// Whether Ctrl-C raises KeyboardInterrupt. This takes the interpreter's lock.
bool IsInterruptible();
bool IsAskingAboutWaits();
// For a thread that must not return to an interpreter that is ending.
[[noreturn]] void StayForever();
// Above 0, and never given to another thread.
uint64_t ThreadNumber();

}  // namespace tenon::pjrt

extern "C" {
// Null says that the interpreter is ending.
TENON_EXPORT void TenonPython_Attach(int32_t (*is_interruptible)());
// Returns `call(function, arguments)`. Python ends a thread that wants its lock while it shuts
// down, and jaxlib aborts if that unwinds its frames. Such a thread stays in here instead.
TENON_EXPORT void* TenonPython_CallShielded(void* (*call)(void*, void*), void* function,
                                            void* arguments);
// While this is on, this thread's request for a buffer's address only fails if a wait for the
// buffer could never end. JAX has no other way to name a buffer, and keeps for good what an event
// says.
TENON_EXPORT void TenonPython_AskAboutWaits(int32_t is_asking);
// The functions of failures.h. The message lasts until the thread's next call.
TENON_EXPORT void TenonPython_NoteSeen(const char* message);
TENON_EXPORT int32_t TenonPython_AwaitRuns(int32_t whose, int32_t timeout_ms);
TENON_EXPORT int32_t TenonPython_IsNotedFailure(const char* message);
TENON_EXPORT const char* TenonPython_TakeUnseenFailure(int32_t* code);
}
