// What a command is on a CPU: some tasks of a kernel. C and C++.
#pragma once

#include <stdint.h>
#include <string.h>

enum { kScratchAlignment = 64, kBytesPerCopyTask = 512 << 10 };

typedef void KernelFunction(void* const* bindings, int64_t task, void* scratch);

// A copy is a kernel too. Its bindings are the source, the destination and the source's end.
static inline void CopyKernel(void* const* bindings, int64_t task, void* scratch) {
  (void)scratch;
  const int64_t offset = task * kBytesPerCopyTask;
  const char* source = (const char*)bindings[0] + offset;
  int64_t size = (const char*)bindings[2] - source;
  if (size > kBytesPerCopyTask) size = kBytesPerCopyTask;
  memcpy((char*)bindings[1] + offset, source, size);
}

static inline int64_t CopyTaskCount(uint64_t bytes) {
  return (int64_t)((bytes + kBytesPerCopyTask - 1) / kBytesPerCopyTask);
}
