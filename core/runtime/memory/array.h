// Arrays on devices, and their transfers.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "core/ir/shape.h"
#include "core/runtime/device.h"
#include "core/runtime/event.h"

namespace tenon {

// Whoever may still read the elements holds a reference, so the holder of the only one may
// overwrite them. Memory is allocated only when the work that computes the array starts.
struct Array {
  std::shared_ptr<Device> device;
  std::shared_ptr<const Shape> shape;
  std::shared_ptr<Event> ready;
  // Once `ready` has succeeded, one of these holds the elements, if there are any.
  Allocation allocation = {};
  std::shared_ptr<TenonMemory> imported = {};
  // Whether later runs on the device may use it before it is ready. For the device's own thread.
  bool is_issued = false;
  // A caller that has its address could write there, so no packed copy is made meanwhile.
  std::atomic<int> loans = 0;
  std::atomic<bool> may_have_copies = false;

  ~Array() {
    if (may_have_copies) device->ForgetCopiesOf(this);
  }

  TenonMemory* memory() const { return imported ? imported.get() : allocation.get(); }
  TenonBinding binding() const { return {memory(), 0, static_cast<uint64_t>(shape->bytes())}; }
};

using ArrayRef = std::shared_ptr<Array>;

// Blocks until the copy is made.
absl::StatusOr<ArrayRef> CopyFromHost(std::shared_ptr<Device> device, Shape shape, const void* data,
                                      const Dims& byte_strides);

// Calls `release` once the memory is no longer used, unless this fails.
absl::StatusOr<ArrayRef> ImportFromHost(std::shared_ptr<Device> device, Shape shape,
                                        const void* data, std::function<void()> release);

// `data` must stay valid until the event is ready.
std::shared_ptr<Event> CopyToHost(ArrayRef array, void* data, Dims byte_strides);

ArrayRef CopyToDevice(ArrayRef array, std::shared_ptr<Device> device);

// For work that reads the array: waits until it is ready, or its own run is issued.
absl::Status WaitUntilIssued(const Array& array);

}  // namespace tenon
