#include "gpu_cuda/context.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "gpu_cuda/iommu.h"
#include "gpu_cuda/target.h"

namespace tenon::plugin::cuda {

Card::Card(const Driver& driver, int ordinal) : driver_(&driver) {
  driver.Check(driver.cuDeviceGet(&handle_, ordinal), "get a device");
}

int Card::Attribute(CUdevice_attribute attribute) const {
  int value = 0;
  driver_->Check(driver_->cuDeviceGetAttribute(&value, attribute, handle_),
                 "get attribute " + std::to_string(attribute) + " of a device");
  return value;
}

int Card::Capability() const {
  return 10 * Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

uint64_t Card::MemoryBytes() const {
  size_t bytes = 0;
  driver_->Check(driver_->cuDeviceTotalMem(&bytes, handle_), "get a device's memory size");
  return bytes;
}

std::string Card::Name() const {
  char name[128] = {};
  driver_->Check(driver_->cuDeviceGetName(name, sizeof name - 1, handle_), "get a device's name");
  return name;
}

std::string Card::PciAddress() const {
  char address[32] = {};
  driver_->Check(driver_->cuDeviceGetPCIBusId(address, sizeof address - 1, handle_),
                 "get a device's PCI address");
  std::ranges::transform(address, address, [](unsigned char c) { return std::tolower(c); });
  return address;
}

bool Card::IsBehindIommu() const { return IommuTranslates("/sys/bus/pci/devices/" + PciAddress()); }

bool Card::CanAccess(const Card& peer) const {
  int can = 0;
  driver_->Check(driver_->cuDeviceCanAccessPeer(&can, handle_, peer.handle_),
                 "ask whether two devices are peers");
  return can != 0;
}

// The driver does not name the link, but PCIe lacks these atomics.
bool Card::HasNvlinkTo(const Card& peer) const {
  int has_atomics = 0;
  driver_->Check(
      driver_->cuDeviceGetP2PAttribute(
          &has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, handle_, peer.handle_),
      "ask how two devices are linked");
  return has_atomics != 0;
}

void Card::Describe(TenonDeviceDescription& description) const {
  Target target = *TargetFor(Capability());
  target.units = Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  // Clocks are in kilohertz, and some integrated GPUs report none. Memory transfers twice a cycle.
  const double clock = Attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  const double bus_bytes = Attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8.0;
  const double bandwidth = 2 * bus_bytes * Attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  if (clock > 0) target.gigahertz = clock / 1e6;
  if (bandwidth > 0) target.gigabytes_per_second = bandwidth / 1e6;
  cuda::Describe(target, description);
  description.memory_bytes = MemoryBytes();
  std::snprintf(description.name, sizeof description.name, "%s", Name().c_str());
}

Context::Scope::Scope(const Context& context, std::nothrow_t)
    : context_(context),
      pushed_(context.driver().cuCtxPushCurrent(context.handle_)),
      relaxed_(context.driver().cuThreadExchangeStreamCaptureMode(&other_mode_)) {}

Context::Scope::Scope(const Context& context) : Scope(context, std::nothrow) {
  context.driver().Check(pushed_, "make a context current");
  context.driver().Check(relaxed_, "set the mode of stream capture");
}

Context::Scope::~Scope() {
  if (relaxed_ == CUDA_SUCCESS) context_.driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
  CUcontext popped = nullptr;
  if (pushed_ == CUDA_SUCCESS) context_.driver().cuCtxPopCurrent(&popped);
}

Context::Context(const Card& card) : card_(card) {
  driver().Check(driver().cuDevicePrimaryCtxRetain(&handle_, card.handle()), "create a context");
}

Context::~Context() { driver().cuDevicePrimaryCtxRelease(card_.handle()); }

Owned<CUstream> Context::NewStream() const {
  CUstream stream = nullptr;
  driver().Check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {stream, driver().cuStreamDestroy};
}

Owned<CUevent> Context::NewEvent() const {
  CUevent event = nullptr;
  driver().Check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  return {event, driver().cuEventDestroy};
}

}  // namespace tenon::plugin::cuda
