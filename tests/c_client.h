/* Checks and shorthands for the tests that must be C. A failure ends the process. */
#ifndef TENON_TESTS_C_CLIENT_H_
#define TENON_TESTS_C_CLIENT_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c_api/tenon.h"

#define EXPECT(condition) expect_at(condition, #condition, __FILE__, __LINE__)

static inline void expect_at(int holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
  exit(1);
}

static inline void check(TenonError* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tenon_error_message(error));
  exit(1);
}

/* Whether the error, which this destroys, has the code and mentions the text. */
static inline int fails(TenonError* error, TenonCode code, const char* text) {
  const int matches = tenon_error_code(error) == code && strstr(tenon_error_message(error), text);
  tenon_error_destroy(error);
  return matches;
}

static inline TenonClient* open_client(const char* option, const char* value) {
  const TenonOption list = {option, value};
  const TenonClientOptions options = {
      .struct_size = sizeof options, .options = &list, .option_count = 1};
  TenonClient* client;
  check(tenon_client_create(&options, &client));
  return client;
}

static inline TenonComputation* read_program(const char* source) {
  TenonComputation* computation;
  check(tenon_computation_read(source, strlen(source), NULL, &computation));
  return computation;
}

/* Squares three numbers, and donates its argument. */
static inline TenonComputation* read_square(void) {
  return read_program(
      "func.func @main(%x: tensor<3xf32> {tf.aliasing_output = 0 : i32}) -> tensor<3xf32> {"
      "  %y = stablehlo.multiply %x, %x : tensor<3xf32>"
      "  return %y : tensor<3xf32>"
      "}");
}

static inline TenonBuffer* upload_three(TenonClient* client, int32_t device, const float* values) {
  const int64_t size = 3;
  const TenonShape shape = {TENON_TYPE_F32, 1, &size, NULL};
  TenonBuffer* buffer;
  check(tenon_buffer_from_host(client, device, &shape, values, NULL, &buffer));
  return buffer;
}

/* Whether the buffer, which this destroys, holds these numbers. */
static inline int holds(TenonBuffer* buffer, const float* expected, size_t count) {
  float values[8];
  EXPECT(count <= 8 && tenon_buffer_size(buffer) == count * sizeof(float));
  check(tenon_buffer_to_host(buffer, values, NULL, NULL));
  tenon_buffer_destroy(buffer);
  size_t equal = 0;
  while (equal < count && values[equal] == expected[equal]) ++equal;
  return equal == count;
}

/* Runs a program of one parameter and one result, and destroys the argument. */
static inline TenonBuffer* run_on(const TenonExecutable* executable, TenonBuffer* argument) {
  TenonBuffer* result;
  check(tenon_execute(executable, &argument, 1, NULL, &result, 1, NULL));
  tenon_buffer_destroy(argument);
  return result;
}

#endif /* TENON_TESTS_C_CLIENT_H_ */
