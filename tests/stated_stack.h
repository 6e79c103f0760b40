#pragma once

#include <gtest/gtest.h>
#include <pthread.h>

#include <functional>

namespace tenon {

// Runs `body` on as much stack as docs/programs.md asks for, which many runtimes' threads have.
inline void OnStatedStack(std::function<void()> body) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr size_t kBytes = 8 << 20;  // One enlarges frames, the other keeps its state there.
#else
  constexpr size_t kBytes = 1 << 20;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kBytes);
  const auto run = [](void* function) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(function))());
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace tenon
