#include "python.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>

#include "failures.h"
#include "ffi_registry.h"

namespace tenon::pjrt {
namespace {

std::atomic<const PythonHooks*> python_hooks = nullptr;
std::atomic<bool> serves_python = false;
thread_local bool is_asking_about_waits = false;

template <typename Call>
auto Shielded(const Call& call) try {
  return call();
} catch (const abi::__forced_unwind&) {
  StayForever();
}

}  // namespace

bool ServesPython() { return serves_python; }
bool HasPythonHooks() { return python_hooks != nullptr; }

void CallPython(void* callable, const TenonCustomCall& call) {
  Check(Shielded([&] { return python_hooks.load()->call_back(callable, &call); }));
}

TenonError* PartitionInPython(const TenonPartitionRequest& request,
                              TenonComputation** replacement) {
  return Shielded([&] { return python_hooks.load()->partition(&request, replacement); });
}

bool IsInterruptible() { return serves_python && python_hooks.load()->is_interruptible() != 0; }

bool IsAskingAboutWaits() { return is_asking_about_waits; }

void StayForever() {
  while (true) pause();
}

uint64_t ThreadNumber() {
  static std::atomic<uint64_t> count = 0;
  thread_local const uint64_t number = ++count;
  return number;
}

}  // namespace tenon::pjrt

using namespace tenon::pjrt;

void TenonPython_Attach(const PythonHooks* hooks) {
  if (hooks != nullptr) python_hooks = hooks;
  serves_python = hooks != nullptr;
}

TenonError* TenonPython_RegisterHandlers(const char* target, ffi::Handler instantiate,
                                         ffi::Handler execute) try {
  ffi::RegisterHandlers(target, {instantiate, execute});
  return nullptr;
} catch (...) {
  return ToTenonError(CurrentError());
}

TenonError* TenonPython_RegisterType(const char* name, int64_t type,
                                     void (*destroy)(void* object)) try {
  ffi::RegisterType(name, type, {destroy});
  return nullptr;
} catch (...) {
  return ToTenonError(CurrentError());
}

void* TenonPython_CallShielded(void* (*call)(void*, void*), void* function, void* arguments) {
  return Shielded([&] { return call(function, arguments); });
}

void TenonPython_AskAboutWaits(int32_t is_asking) { is_asking_about_waits = is_asking != 0; }

void TenonPython_NoteSeen(const char* message) { NoteSeen(message); }

int32_t TenonPython_AwaitRuns(int32_t whose, int32_t timeout_ms) {
  return AwaitRuns(static_cast<Whose>(whose), timeout_ms);
}

int32_t TenonPython_IsNotedFailure(const char* message) { return IsNotedFailure(message); }

const char* TenonPython_TakeUnseenFailure(int32_t* code) {
  thread_local std::shared_ptr<const Error> taken;
  taken = TakeUnseenFailure(Occasion::kBarrier);
  if (taken == nullptr) return nullptr;
  *code = taken->code;
  return taken->message.c_str();
}
