/* Lists Tenon's plugins and describes each one's devices. */
#include <stdio.h>

#include "c_api/tenon.h"

/* Reports and frees an error. Returns whether there was one. */
static int failed(TenonError* error) {
  if (error == NULL) return 0;
  fprintf(stderr, "device_query: %s\n", tenon_error_message(error));
  tenon_error_destroy(error);
  return 1;
}

static void print_deviations(uint64_t deviations) {
  printf("    Not IEEE 754 in:%s%s%s%s\n",
         deviations & TENON_DEVIATION_SUBNORMALS ? " subnormals" : "",
         deviations & TENON_DEVIATION_SPECIAL_VALUES ? " special-values" : "",
         deviations & TENON_DEVIATION_DIVISION ? " division" : "",
         deviations & TENON_DEVIATION_FMA_RANGE ? " fma-range" : "");
}

static void print_device(const TenonClient* client, int32_t index) {
  const TenonDeviceDescription* device = tenon_device_description(client, index);
  printf("  Device %d: %s\n", (int)index, device->name);
  printf("    Target:          %s\n", device->target);
  printf("    Memory:          %.1f GiB, %s\n", (double)device->memory_bytes / (1 << 30),
         tenon_device_has_host_memory(client, index) ? "shared with the host" : "its own");
  printf("    Parallel units:  %d\n", (int)device->parallel_units);
  printf("    Vector width:    %d bytes\n", (int)device->vector_bytes);
  printf("    Peak rates:      %.1f GFLOP/s in f32, %.1f GB/s (nominal)\n",
         device->flops_per_second / 1e9, device->bytes_per_second / 1e9);
  if (device->max_loop_trips > 0) {
    printf("    Loop trips:      %lld a kernel\n", (long long)device->max_loop_trips);
  }
  if (device->deviations != 0) print_deviations(device->deviations);
  printf("    Native types:   ");
  for (int32_t type = TENON_TYPE_BOOL; tenon_type_name(type) != NULL; ++type) {
    if (device->element_types >> type & 1) printf(" %s", tenon_type_name(type));
  }
  printf("\n");
}

/* Returns how many devices the plugin has. */
static int32_t print_plugin(const TenonPluginInfo* plugin) {
  if (plugin->problem != NULL) {
    printf("\nPlugin %s is passed over: %s\n  %s\n", plugin->name, plugin->problem, plugin->path);
    return 0;
  }
  printf("\nPlugin %s %s, ABI %u.%u\n  %s\n", plugin->name, plugin->version,
         (unsigned)plugin->abi_major, (unsigned)plugin->abi_minor, plugin->path);

  const TenonOption choice = {"plugin", plugin->path};
  const TenonClientOptions options = {sizeof options, &choice, 1};
  TenonClient* client = NULL;
  if (failed(tenon_client_create(&options, &client))) return 0;
  const int32_t count = tenon_device_count(client);
  for (int32_t device = 0; device < count; ++device) print_device(client, device);
  tenon_client_destroy(client);
  return count;
}

int main(void) {
  TenonPluginList* plugins = NULL;
  if (failed(tenon_plugin_list_create(NULL, &plugins))) return 1;
  printf("Tenon %s\n", tenon_version());
  int32_t devices = 0;
  for (size_t i = 0; i < tenon_plugin_list_size(plugins); ++i) {
    devices += print_plugin(tenon_plugin_list_get(plugins, i));
  }
  tenon_plugin_list_destroy(plugins);
  if (devices == 0) fprintf(stderr, "device_query: no devices were found\n");
  return devices > 0 ? 0 : 1;
}
