// Clients, their devices and the devices' memories.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"
#include "views.h"

namespace tenon::pjrt {

// A device that shares the host's memory has all three, as labels of that one memory. Any other has
// the first.
inline constexpr std::array<std::string_view, 3> kMemoryKinds = {"device", "pinned_host",
                                                                 "unpinned_host"};

struct Memory {
  const void* methods = nullptr;  // Later versions of the API look here for optional functions.
  Device* device;
  int32_t id;
  int32_t kind;  // Its position in kMemoryKinds.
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
  std::vector<Memory*> memories;  // By kind.
};

struct Client {
  Store store = {};
  int32_t process = 0;
  Owned<TenonClient, tenon_client_destroy> handle;
  std::string platform;
  std::string version;
  bool waits_for_runs = false;
  std::deque<Device> device_storage;
  std::deque<Memory> memory_storage;
  std::vector<Device*> devices;
  std::vector<Device*> local_devices;
  std::vector<Memory*> memories;  // Of the local devices.

  // These throw if there is none.
  Device& FindDevice(int64_t id) const;
  Device& FindLocalDevice(int64_t index) const;
};

// Callers name a memory, or else a device, or else neither.
Memory& MemoryFor(const Client& client, Memory* memory, const Device* device);

void GetPluginAttributes(PluginAttributesArguments& call);
void CreateClient(CreateClientArguments& call);
void AssignDevices(DefaultAssignmentArguments& call);
MemoryStats GetMemoryStats(Device& device);

}  // namespace tenon::pjrt
