#include "c_api/tenon_builder.h"
#include "tests/c_client.h"

int main(void) {
#include "the-builder.inc"
  TenonClient* client = open_client("plugin", "cpu");
  TenonExecutable* executable;
  TenonBuffer* x;
  check(tenon_compile(client, 0, computation, NULL, &executable));
  check(tenon_buffer_from_host(client, 0, &matrix, (float[]){1, 2, 3, 4, 5, 6}, NULL, &x));
  EXPECT(holds(run_on(executable, x), (float[]){6, 15}, 2));
  tenon_executable_destroy(executable);
  tenon_client_destroy(client);
  tenon_computation_destroy(computation);
  tenon_computation_destroy(add);
  tenon_builder_destroy(builder);
  return 0;
}
