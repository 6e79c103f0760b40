/* Where a program's time and memory go. C99. The conventions are those of tenon.h.
 *
 * A report is on one executable, compiled with `explain` set in TenonCompileOptions. A trace is of
 * all runs for a while, and needs no option. A run that either watches waits for every kernel and
 * times it, so it is slower than usual, above all on a GPU. */
#ifndef TENON_REPORT_H_
#define TENON_REPORT_H_

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Since 1.1. Writes the program of each device, with its collectives, as text for people to read.
 * Any executable will do. The other arguments are as for `tenon_executable_save`. */
TENON_EXPORT TenonError* tenon_executable_print(const TenonExecutable* executable,
                                                const TenonComputation* computation,
                                                TenonWriteCallback write, void* context);

/* Since 1.1. */
typedef enum TenonWorkKind {
  TENON_WORK_KERNEL = 0,
  TENON_WORK_COPY = 1,
  TENON_WORK_LIBRARY_CALL = 2, /* An op that the plugin claimed. */
  TENON_WORK_CUSTOM_CALL = 3,  /* Its `ops` is the target. */
  TENON_WORK_CALLBACK = 4,     /* A send to the host, a recv from it, an infeed or an outfeed. */
  TENON_WORK_COLLECTIVE = 5,   /* Also a send or recv between devices. It includes the wait. */
  TENON_WORK_RUN = 6           /* In a trace, one device's whole run of a program. */
} TenonWorkKind;

/* ---- Reports ---- */

/* A generated kernel, a copy or a call of the plugin's library, at one place in the program. Since
 * 1.1, also a custom call, a callback or a collective. */
typedef struct TenonKernelReport {
  size_t struct_size;
  const char* name;         /* As in dumps. Places that do the same work share a name. */
  const char* ops;          /* Those that were fused into it, such as "dot_general, add, tanh". */
  const char* results;      /* Their shapes. */
  const char* const* lines; /* Of the source, such as "model.py:12". */
  size_t line_count;
  const int32_t* inputs; /* The earlier kernels whose results it reads. */
  size_t input_count;
  /* The rest is for all of its calls in one run. A loop of unknown length counts as one trip. */
  double calls;
  double flops;
  double bytes;
  /* The least that either would take. The roofline estimate is the greater. */
  double compute_seconds;
  double memory_seconds;
  /* In the latest run, or 0. */
  int64_t measured_calls;
  double measured_seconds;
  /* Since 1.1. */
  int64_t kind; /* A TenonWorkKind. */
  /* The framework's scopes around its ops: "jit(step)/encoder", or "jit(step)/{encoder, decoder}"
   * if they differ. May be empty. */
  const char* scope;
  /* How its large ops run, where there was a choice, and why: "tiled (large enough to repay
   * packing)". It is for people to read, and may be empty. */
  const char* strategies;
} TenonKernelReport;

typedef enum TenonHolderKind {
  TENON_HOLDER_ARGUMENT = 0,
  TENON_HOLDER_RESULT = 1,
  TENON_HOLDER_CONSTANT = 2,
  TENON_HOLDER_TEMPORARY = 3
} TenonHolderKind;

/* An array that is in memory when the most is. */
typedef struct TenonHolder {
  size_t struct_size;
  int32_t kind; /* A TenonHolderKind. */
  /* Which argument or result, or the kernel that makes a temporary. Otherwise -1. */
  int32_t index;
  TenonShape shape;
  uint64_t bytes;
} TenonHolder;

/* One call of a kernel, in seconds from the start of the run. */
typedef struct TenonSpan {
  int32_t kernel;
  double start;
  double seconds;
} TenonSpan;

/* For the executable's first device. */
typedef struct TenonReport {
  size_t struct_size;
  const TenonKernelReport* const* kernels; /* In the program's order. */
  size_t kernel_count;
  double flops_per_second; /* The nominal rates of the target. */
  double bytes_per_second;
  uint64_t peak_bytes; /* A little more than the holders', if temporaries leave gaps. */
  const TenonHolder* const* holders; /* The largest first. */
  size_t holder_count;
  const TenonSpan* spans; /* The latest run's first 2^20 calls. */
  size_t span_count;
} TenonReport;

/* The report does not change afterwards, and does not need the executable. */
TENON_EXPORT TenonError* tenon_report_create(const TenonExecutable* executable,
                                             const TenonReport** report);
TENON_EXPORT void tenon_report_destroy(const TenonReport* report);

/* ---- Traces. Since 1.1. ---- */

/* What spans stand for. Its texts are as in TenonKernelReport. They come from programs, and so may
 * hold any bytes. */
typedef struct TenonTraceLabel {
  size_t struct_size;
  int64_t kind; /* A TenonWorkKind. */
  const char* program;
  const char* name; /* For a run, the program's. */
  const char* ops;
  const char* scope;
  const char* const* lines;
  size_t line_count;
} TenonTraceLabel;

/* One thread's work for one device. Its spans nest, and never overlap otherwise. */
typedef struct TenonTraceTrack {
  const char* plugin;
  int32_t device;
  int32_t thread; /* The system's id for it. */
} TenonTraceTrack;

typedef struct TenonTraceSpan {
  int32_t label;
  int32_t track;
  int64_t start_ns; /* From the Unix epoch. */
  int64_t duration_ns;
} TenonTraceSpan;

typedef struct TenonTrace {
  size_t struct_size;
  const TenonTraceLabel* const* labels;
  size_t label_count;
  const TenonTraceTrack* tracks;
  size_t track_count;
  const TenonTraceSpan* spans; /* Those of each track are in the order in which they began. */
  size_t span_count;
  uint64_t dropped_count; /* Of the spans that began after the trace was full. */
} TenonTrace;

/* Records the runs that begin from now on, on all of the process's clients, in about `max_bytes` of
 * memory. 0 stands for 32 MiB, which holds a million spans. Fails if a trace is on already. */
TENON_EXPORT TenonError* tenon_trace_start(size_t max_bytes);
/* Waits for no run, so a callback may call it. What is still running gets a span that ends now. The
 * trace needs no executable or client, and is discarded if `trace` is null. Fails if none is on. */
TENON_EXPORT TenonError* tenon_trace_stop(const TenonTrace** trace);
TENON_EXPORT void tenon_trace_destroy(const TenonTrace* trace);

#ifdef __cplusplus
}
#endif

#endif /* TENON_REPORT_H_ */
