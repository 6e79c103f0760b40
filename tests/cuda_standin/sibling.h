// What the stand-in driver offers to stand-ins for libraries that run on top of it.
#pragma once

#include <functional>

#include "error.h"

namespace cuda_standin {

// Counts a call, and returns the code with which a test wants it to fail, or zero.
int NoteCall(const char* function);

// Whether the machine silently drops what another device writes directly into this one's memory.
bool LosesPeerWritesTo(CUdevice device);

// Prints one line on stderr.
void Diagnose(const char* function, const std::string& message);

// Defers `work` like a kernel of the current context, or captures it. An Error that it throws
// becomes the context's sticky error. It must not call the driver's API.
CUresult EnqueueKernel(CUstream stream, const char* name, std::function<void()> work);

// For deferred work only: the host memory behind a range that a kernel may access at this point of
// its stream. Throws the fault otherwise.
std::byte* Resolve(CUdeviceptr address, size_t bytes);

}  // namespace cuda_standin
