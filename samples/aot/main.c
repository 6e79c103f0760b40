// Runs a program that Tenon compiled ahead of time. The executable needs nothing of Tenon's.
#include <stdio.h>
#include <stdlib.h>

#include "softmax.h"

int main(void) {
  const float scores[2][4] = {{1, 2, 3, 4}, {0, 0, 0, 0}};
  float shares[2][4];
  _Static_assert(sizeof scores == softmax_ARGUMENT0_BYTES, "the argument has another size");
  _Static_assert(sizeof shares == softmax_RESULT0_BYTES, "the result has another size");
  const void* arguments[softmax_ARGUMENT_COUNT] = {scores};
  void* results[softmax_RESULT_COUNT] = {shares};

  // A program this small gains nothing from threads, and could pass null for the pool.
  TenonPool* pool = tenon_pool_create(0);
  const size_t scratch_bytes = softmax_SCRATCH_BYTES(tenon_pool_threads(pool));
  void* scratch = aligned_alloc(softmax_SCRATCH_ALIGNMENT, scratch_bytes);
  const char* error = softmax_run(arguments, results, scratch, scratch_bytes, pool);
  free(scratch);
  tenon_pool_destroy(pool);

  if (error != NULL) {
    fprintf(stderr, "softmax: %s\n", error);
    return 1;
  }
  for (int row = 0; row < 2; ++row) {
    for (int i = 0; i < 4; ++i) printf("%.4f%c", shares[row][i], i < 3 ? ' ' : '\n');
  }
  return 0;
}
