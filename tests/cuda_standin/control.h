// What tests can ask of the stand-in driver beyond NVIDIA's API. Link to it, or use dlsym on
// "libcuda.so.1"; the real driver has none of these names. README.md lists the environment
// variables.
#pragma once

#include <cstdint>

extern "C" {

// Makes the `nth` call from now (1 is the next, 0 is every one) of a driver or cuBLASLt function
// fail with `code`. Functions are named without a version: "cuMemAlloc".
void cudaStandinFailCall(const char* function, int64_t nth, int code);

// Cancels the failures that have not happened yet.
void cudaStandinClearFailures();

// The number of calls so far if `name` is a function's, such as "cuGraphLaunch", or else one of:
//   "kernels_run"       kernels executed so far, in graphs too
//   "synchronizations"  times that the host has waited for a stream, event, context or copy
//   "faults"            errors during deferred work
//   "live_allocations", "live_bytes", "live_pinned", "live_pools", "live_streams", "live_events",
//   "live_modules", "live_graphs", "live_graph_execs"
int64_t cudaStandinCount(const char* name);

// The latest diagnosis that was printed on stderr; valid until this thread asks again.
const char* cudaStandinLastDiagnosis();

}  // extern "C"
