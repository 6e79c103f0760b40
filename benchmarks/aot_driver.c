// Runs a library that `tenon aot --name model` wrote, on the files argN.bin of the current folder.
// Usage: driver THREADS SECONDS. Writes resultN.bin, and prints the median seconds of a run.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

enum { kMinRuns = 3, kMaxRuns = 1 << 20 };

static void Fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  exit(1);
}

static void* Allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, model_SCRATCH_ALIGNMENT, bytes + 1) != 0) Fail("out of memory");
  return memory;
}

static FILE* Open(const char* stem, int number, const char* mode) {
  char path[64];
  snprintf(path, sizeof path, "%s%d.bin", stem, number);
  FILE* file = fopen(path, mode);
  if (file == NULL) Fail("cannot open a file");
  return file;
}

static void* ReadArgument(int number) {
  const size_t bytes = model_arguments()[number].bytes;
  void* data = Allocate(bytes);
  FILE* file = Open("arg", number, "rb");
  if (fread(data, 1, bytes + 1, file) != bytes) Fail("an argument has the wrong size");
  fclose(file);
  return data;
}

static void WriteResult(int number, const void* data) {
  const size_t bytes = model_results()[number].bytes;
  FILE* file = Open("result", number, "wb");
  if (fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0) Fail("cannot write a result");
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int Compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  if (argc != 3) Fail("usage: driver THREADS SECONDS");
  TenonPool* pool = tenon_pool_create(atoi(argv[1]));
  if (pool == NULL) Fail("cannot start the threads");
  const size_t scratch_bytes = model_SCRATCH_BYTES(tenon_pool_threads(pool));
  void* scratch = Allocate(scratch_bytes);
  const void* arguments[model_ARGUMENT_COUNT + 1];
  void* results[model_RESULT_COUNT + 1];
  for (int i = 0; i < model_ARGUMENT_COUNT; ++i) arguments[i] = ReadArgument(i);
  for (int i = 0; i < model_RESULT_COUNT; ++i) results[i] = Allocate(model_results()[i].bytes);

  const char* error = model_run(arguments, results, scratch, scratch_bytes, pool);
  if (error != NULL) Fail(error);
  for (int i = 0; i < model_RESULT_COUNT; ++i) {
    WriteResult(i, results[i]);
    // From here on, a result is the next run's argument, as in `tenon bench`.
    if (model_results()[i].donor >= 0) arguments[model_results()[i].donor] = results[i];
  }

  static double times[kMaxRuns];
  int runs = 0;
  for (const double end = Now() + atof(argv[2]);
       runs < kMinRuns || (runs < kMaxRuns && Now() < end); ++runs) {
    const double start = Now();
    error = model_run(arguments, results, scratch, scratch_bytes, pool);
    times[runs] = Now() - start;
    if (error != NULL) Fail(error);
  }
  qsort(times, runs, sizeof times[0], Compare);
  printf("%.9f\n", times[runs / 2]);
  tenon_pool_destroy(pool);
  return 0;
}
