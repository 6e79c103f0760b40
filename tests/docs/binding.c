#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): POSIX names it. */
#include <unistd.h>

#include "tests/c_client.h"

/* Stands in for the language's own array, which its collector keeps while `pins` is above 0. */
typedef struct Vector {
  float* elements;
  int64_t length;
  int pins;
} Vector;

static int unpinned[2]; /* A pipe. */

static void pin(Vector* vector) { ++vector->pins; }
static void unpin(Vector* vector) { --vector->pins; }
static void unpin_later(void* vector) {
  EXPECT(write(unpinned[1], (const void*)&vector, sizeof vector) == sizeof vector);
}

#include "donation.inc"
#include "errors.inc"
#include "threads-and-callbacks.inc"
#include "versions.inc"
#include "zero-copy.inc"

static void test_errors(void) {
  Failure failure;
  TenonComputation* computation = NULL;
  EXPECT(succeeded(NULL, &failure));
  EXPECT(!succeeded(tenon_computation_read("nonsense", 8, NULL, &computation), &failure));
  EXPECT(failure.code == TENON_INVALID_ARGUMENT && strlen(failure.message) > 0);
  free(failure.message);
}

static void test_finaliser(TenonClient* client) {
  TenonBuffer* buffer = upload_three(client, 0, (float[]){1, 2, 3});
#include "handles-and-finalisers.inc"
  TenonMemoryStats stats = {.struct_size = sizeof stats};
  check(tenon_device_memory_stats(client, 0, &stats));
  EXPECT(weight == 12 && stats.bytes_in_use == 0);
}

static void test_notice(TenonClient* client, const TenonExecutable* square) {
  int ends[2];
  EXPECT(pipe(ends) == 0);
  TenonBuffer* y = run_on(square, upload_three(client, 0, (float[]){1, 2, 3}));
  Request request = {.pipe = ends[1]};
  check(notify_when_ready(y, &request));
  void* finished = NULL;
  EXPECT(read(ends[0], (void*)&finished, sizeof finished) == sizeof finished);
  EXPECT(finished == &request && request.error == NULL);
  EXPECT(holds(y, (float[]){1, 4, 9}, 3));
}

static void test_zero_copy(TenonClient* client, const TenonExecutable* square) {
  Vector vector = {(float[]){1, 2, 3}, 3, 0};
  TenonBuffer* buffer;
  check(to_device(client, 0, &vector, &buffer));
  EXPECT(vector.pins == 1);
#include "zero-copy-2.inc"
  EXPECT(data == vector.elements && first == 1);
  EXPECT(holds(run_on(square, buffer), (float[]){1, 4, 9}, 3));
  EXPECT(vector.elements[2] == 3);
  void* released = NULL;
  EXPECT(read(unpinned[0], (void*)&released, sizeof released) == sizeof released);
  EXPECT(released == &vector);

  vector = (Vector){NULL, 3, 0};
  EXPECT(fails(to_device(client, 0, &vector, &buffer), TENON_INVALID_ARGUMENT, "null"));
  EXPECT(vector.pins == 0);
}

static void test_donation(TenonClient* client, const TenonExecutable* square) {
  TenonBuffer* x = upload_three(client, 0, (float[]){1, 2, 3});
  TenonBuffer* y;
  check(call(square, x, 1, &y));
  EXPECT(holds(y, (float[]){1, 4, 9}, 3) && !tenon_buffer_is_deleted(x));
  check(call(square, x, 0, &y));
  EXPECT(holds(y, (float[]){1, 4, 9}, 3) && tenon_buffer_is_deleted(x));
  tenon_buffer_destroy(x);
}

int main(void) {
  EXPECT(library_is_recent_enough());
  EXPECT(pipe(unpinned) == 0);
  test_errors();
  TenonClient* client = open_client("plugin", "cpu");
  test_finaliser(client);
  TenonComputation* computation = read_square();
  TenonExecutable* square;
  check(tenon_compile(client, 0, computation, NULL, &square));
  test_notice(client, square);
  test_zero_copy(client, square);
  test_donation(client, square);
  tenon_executable_destroy(square);
  tenon_computation_destroy(computation);
  tenon_client_destroy(client);
  return 0;
}
