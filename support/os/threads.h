// Threads, their stacks and their processors. C and C++.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <unistd.h>

// Starts a joinable thread whose stack is large enough for LAPACK. Returns 0 or an errno.
static inline int CreateThread(pthread_t* thread, void* (*run)(void*), void* argument) {
  // OpenBLAS's LU takes about half a megabyte at each level of its recursion, and overflows 4 MiB.
  // The system's default can be far less: glibc gives 2 MiB under `ulimit -s unlimited`.
  const size_t least_bytes = 16 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t usual_bytes = 0;
  pthread_attr_getstacksize(&attributes, &usual_bytes);
  if (usual_bytes < least_bytes) pthread_attr_setstacksize(&attributes, least_bytes);
  const int error = pthread_create(thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  return error;
}

static inline void NameThisThread(const char* name) { pthread_setname_np(pthread_self(), name); }

// How many the affinity mask allows.
static inline int AllowedProcessors(void) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static inline int CurrentProcessor(void) { return sched_getcpu(); }

// Moves this thread to another processor, if it is on that one.
static inline void LeaveProcessor(int processor) {
  cpu_set_t allowed;
  if (sched_getcpu() != processor || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(processor, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}
