// Initialisation, and the description of the devices: H100s unless the environment says otherwise.
#include <cstdio>

#include "driver/state.h"

namespace cuda_standin {
namespace {

int SharedBytesPerMultiprocessor(int capability) {
  if (capability == 80 || capability == 87) return 164 << 10;
  if (capability < 80) return 64 << 10;
  return (capability >= 90 && capability < 120 ? 228 : 100) << 10;
}

int ReservedSharedBytes(int capability) { return capability < 80 ? 0 : 1024; }

}  // namespace

int DeviceAttribute(CUdevice_attribute attribute, CUdevice device) {
  const int capability = Global<Machine>().capability;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return capability % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return ReservedSharedBytes(capability);
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return SharedBytesPerMultiprocessor(capability) - ReservedSharedBytes(capability);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return SharedBytesPerMultiprocessor(capability);
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return 65536;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return static_cast<int>(Setting("CUDA_STANDIN_MULTIPROCESSORS", 132));
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return 1980000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 2619000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return 512;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
      return 3;
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
      return 2;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return device + 1;
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_ECC_ENABLED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
      return 1;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return static_cast<int>(Setting("CUDA_STANDIN_MEMORY_POOLS", 1));
    default:
      RequireValue(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, "no such attribute");
      return 0;  // A feature that the stand-in lacks.
  }
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuInit(unsigned flags) {
  return Call(
      __func__,
      [&] {
        RequireValue(flags == 0, "the flags must be 0");
        auto& machine = Global<Machine>();
        if (!machine.contexts.empty()) return;
        const int64_t devices = Setting("CUDA_STANDIN_DEVICES", 2);
        Require(devices > 0, CUDA_ERROR_NO_DEVICE);
        machine.memory_bytes = Setting("CUDA_STANDIN_MEMORY_MB", 8192) << 20;
        machine.capability = static_cast<int>(Setting("CUDA_STANDIN_CAPABILITY", 90));
        machine.peer_access = Setting("CUDA_STANDIN_PEER_ACCESS", 1) != 0;
        for (CUdevice device = 0; device < devices; ++device) machine.contexts.push_back({device});
      },
      Needs::kNothing);
}

CUresult cuDriverGetVersion(int* version) {
  return Call(
      __func__,
      [&] { Deref(version) = static_cast<int>(Setting("CUDA_STANDIN_VERSION", CUDA_VERSION)); },
      Needs::kNothing);
}

CUresult cuDeviceGetCount(int* count) {
  return Call(__func__,
              [&] { Deref(count) = static_cast<int>(Global<Machine>().contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call(__func__, [&] { Deref(device) = ContextOfDevice(ordinal).device; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return Call(__func__, [&] {
    ContextOfDevice(device);
    RequireValue(length > 0, "no room for the name");
    std::snprintf(&Deref(name), length, "CUDA stand-in (sm_%d)", Global<Machine>().capability);
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return Call(__func__, [&] {
    Deref(uuid) = {"stand-in"};
    uuid->bytes[15] = static_cast<char>(ContextOfDevice(device).device);
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return Call(__func__, [&] {
    RequireValue(length > 0, "no room for the identifier");
    std::snprintf(&Deref(id), length, "0000:%02X:00.0", ContextOfDevice(device).device + 1);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return Call(__func__, [&] {
    ContextOfDevice(device);
    Deref(bytes) = Global<Machine>().memory_bytes;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Call(__func__,
              [&] { Deref(value) = DeviceAttribute(attribute, ContextOfDevice(device).device); });
}

// The devices are on PCIe.
CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice device,
                                 CUdevice peer) {
  return Call(__func__, [&] {
    Require(&ContextOfDevice(device) != &ContextOfDevice(peer), CUDA_ERROR_INVALID_DEVICE);
    Deref(value) =
        attribute == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED && Global<Machine>().peer_access;
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return Call(__func__, [&] {
    Deref(can) =
        &ContextOfDevice(device) != &ContextOfDevice(peer) && Global<Machine>().peer_access;
  });
}
