#include "c_api/tenon_report.h"
#include "tests/c_client.h"

static void run_programs(void) {
  TenonClient* client = open_client("plugin", "cpu");
  TenonComputation* computation = read_program(
      "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {"
      "  %y = stablehlo.negate %x : tensor<3xf32>"
      "  return %y : tensor<3xf32>"
      "}");
  TenonExecutable* executable;
  check(tenon_compile(client, 0, computation, NULL, &executable));
  TenonBuffer* x = upload_three(client, 0, (float[]){1, 2, 3});
  EXPECT(holds(run_on(executable, x), (float[]){-1, -2, -3}, 3));
  tenon_executable_destroy(executable);
  tenon_computation_destroy(computation);
  tenon_client_destroy(client);
}

int main(void) {
  int kernel_count = 0;
#include "from-c.inc"
  EXPECT(kernel_count == 1);
  return 0;
}
