#include "python.h"

#include <cxxabi.h>
#include <unistd.h>

#include <atomic>

#include "failures.h"

namespace tenon::pjrt {
namespace {

std::atomic<int32_t (*)()> ask_python = nullptr;
thread_local bool is_asking_about_waits = false;

}  // namespace

bool ServesPython() { return ask_python != nullptr; }

bool IsInterruptible() {
  const auto ask = ask_python.load();
  return ask != nullptr && ask() != 0;
}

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

void TenonPython_Attach(int32_t (*is_interruptible)()) { ask_python = is_interruptible; }

void* TenonPython_CallShielded(void* (*call)(void*, void*), void* function, void* arguments) try {
  return call(function, arguments);
} catch (const abi::__forced_unwind&) {
  StayForever();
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
