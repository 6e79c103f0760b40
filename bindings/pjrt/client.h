// Clients, their devices and the devices' memories.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"
#include "views.h"

namespace tenon::pjrt {

inline constexpr std::string_view kPlatformName = "tenon";
inline constexpr std::string_view kMemoryKind = "device";

struct Memory {
  const void* methods = nullptr;  // Later versions of the API look here for optional functions.
  Device* device;
  std::string label;
};

// Serves as its own description too.
struct Device {
  Client* client;
  int32_t id;  // Among those of all processes.
  int32_t process;
  int32_t index;  // Among those of this process, or -1.
  bool has_host_memory;
  std::string kind;
  std::string label;
  Memory* memory;
};

struct Client {
  Store store = {};
  int32_t process = 0;
  Owned<TenonClient, tenon_client_destroy> handle;
  std::string version;
  std::deque<Device> device_storage;
  std::deque<Memory> memory_storage;
  std::vector<Device*> devices;
  std::vector<Device*> local_devices;
  std::vector<Memory*> memories;  // Of the local devices.

  // These throw if there is none.
  Device& FindDevice(int64_t id) const;
  Device& FindLocalDevice(int64_t index) const;
};

void GetPluginAttributes(PluginAttributesArguments& call);
void CreateClient(CreateClientArguments& call);
void AssignDevices(DefaultAssignmentArguments& call);
MemoryStats GetMemoryStats(Device& device);

}  // namespace tenon::pjrt
