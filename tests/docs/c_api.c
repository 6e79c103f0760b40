#include "tests/c_client.h"

static void test_layouts(TenonClient* client) {
  TenonComputation* computation = read_program(
      "func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> { return %x : tensor<2x3xf32> }");
  TenonExecutable* executable;
#include "layouts.inc"
  const TenonShape* shape = &tenon_executable_signature(executable)->parameters[0]->shape;
  EXPECT(shape->minor_to_major[0] == 0 && shape->minor_to_major[1] == 1);
  tenon_executable_destroy(executable);
  tenon_layout_destroy(layout);
  tenon_computation_destroy(computation);
}

#include "custom-calls.inc"

static void test_custom_call(TenonClient* client) {
#include "custom-calls-2.inc"
  TenonComputation* computation = read_program(
      "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {"
      "  %y = stablehlo.custom_call @negate(%x) : (tensor<3xf32>) -> tensor<3xf32>"
      "  return %y : tensor<3xf32>"
      "}");
  TenonExecutable* executable;
  check(tenon_compile(client, 0, computation, NULL, &executable));
  TenonBuffer* x = upload_three(client, 0, (float[]){1, 2, 3});
  EXPECT(holds(run_on(executable, x), (float[]){-1, -2, -3}, 3));
  tenon_executable_destroy(executable);
  tenon_computation_destroy(computation);
}

int main(void) {
  TenonClient* client = open_client("plugin", "cpu");
  test_layouts(client);
  test_custom_call(client);
  tenon_client_destroy(client);
  return 0;
}
