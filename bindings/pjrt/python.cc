#include "python.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>

#include "failures.h"

namespace tenon::pjrt {
namespace {

std::atomic<int32_t (*)()> ask_python = nullptr;

}  // namespace

bool ServesPython() { return ask_python != nullptr; }

bool IsInterruptible() {
  const auto ask = ask_python.load();
  return ask != nullptr && ask() != 0;
}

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

void TenonPython_Attach(int32_t (*is_interruptible)()) { ask_python = is_interruptible; }

void* TenonPython_CallShielded(void* (*call)(void*, void*), void* function, void* arguments) try {
  return call(function, arguments);
} catch (const abi::__forced_unwind&) {
  StayForever();
}

int32_t TenonPython_IsNotedFailure(const char* message) { return IsNotedFailure(message); }

const char* TenonPython_TakeUnseenFailure(int32_t* code) {
  thread_local std::shared_ptr<const Error> taken;
  taken = TakeUnseenFailure(Among::kAllRuns);
  if (taken == nullptr) return nullptr;
  *code = taken->code;
  return taken->message.c_str();
}
