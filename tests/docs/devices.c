#include "tests/c_client.h"

int main(void) {
  TenonClient* client = open_client("cpu_devices", "2");
  TenonComputation* computation = read_square();
  TenonExecutable* executable;
  TenonBuffer* x[] = {upload_three(client, 0, (float[]){1, 2, 3}),
                      upload_three(client, 1, (float[]){4, 5, 6})};
  TenonBuffer* y[2];
#include "from-c.inc"
  EXPECT(tenon_buffer_device(y[1]) == 1);
  EXPECT(holds(y[0], (float[]){1, 4, 9}, 3));
  EXPECT(holds(y[1], (float[]){16, 25, 36}, 3));
  tenon_buffer_destroy(x[0]);
  tenon_buffer_destroy(x[1]);
  tenon_executable_destroy(executable);
  tenon_computation_destroy(computation);
  tenon_client_destroy(client);
  return 0;
}
