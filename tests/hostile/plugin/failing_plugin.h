// What a test shares with the failing plugin, which is the CPU plugin with one call made to fail.
#pragma once

#include <atomic>

struct FailingPlugin {
  static constexpr const char* kSymbol = "failing_plugin";
  static constexpr const char* kMessage = "an injected fault";

  // The call that takes this from 1 to 0 fails.
  std::atomic<int> countdown = 0;
  // The backends, programs, blocks of memory and fences that core has not given back.
  std::atomic<int> live = 0;
  // Whether it acts as a GPU does, with fences and memory of its own. Set it before opening.
  bool is_remote = false;
};
