/* Where a program's time and memory go. C99. The conventions are those of tenon.h.
 *
 * Compile with `explain` set in TenonCompileOptions. Each run of that executable waits for every
 * kernel and times it, so it is slower than usual, above all on a GPU. */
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

/* A generated kernel, a copy or a call of the plugin's library, at one place in the program. */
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

#ifdef __cplusplus
}
#endif

#endif /* TENON_REPORT_H_ */
