// What the adapter does only for JAX, once Tenon's Python package has asked for it. The exported
// functions are private to that package.
#pragma once

#include <cstdint>

#include "c_api/tenon_calls.h"
#include "ffi_abi.h"

namespace tenon::pjrt {

struct PythonHooks {
  int32_t (*is_interruptible)();
  TenonError* (*call_back)(void* callable, const TenonCustomCall* call);
  TenonError* (*partition)(const TenonPartitionRequest* request, TenonComputation** replacement);
};

bool ServesPython();    // Until the interpreter begins to end.
bool HasPythonHooks();  // For good.
void CallPython(void* callable, const TenonCustomCall& call);
TenonError* PartitionInPython(const TenonPartitionRequest& request, TenonComputation** replacement);
// Whether Ctrl-C raises KeyboardInterrupt. This takes the interpreter's lock.
bool IsInterruptible();
bool IsAskingAboutWaits();
// For a thread that must not return to an interpreter that is ending.
[[noreturn]] void StayForever();
// Above 0, and never given to another thread.
uint64_t ThreadNumber();

}  // namespace tenon::pjrt

extern "C" {
// The hooks must never be freed. Null says that the interpreter is ending.
TENON_EXPORT void TenonPython_Attach(const tenon::pjrt::PythonHooks* hooks);
// The functions of ffi_registry.h, for what XLA has accepted.
TENON_EXPORT TenonError* TenonPython_RegisterHandlers(const char* target,
                                                      tenon::pjrt::ffi::Handler instantiate,
                                                      tenon::pjrt::ffi::Handler execute);
TENON_EXPORT TenonError* TenonPython_RegisterType(const char* name, int64_t type,
                                                  void (*destroy)(void* object));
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
