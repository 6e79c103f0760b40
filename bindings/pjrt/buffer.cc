#include "buffer.h"

#include <algorithm>

#include "client.h"
#include "error.h"
#include "event.h"
#include "failures.h"
#include "interrupts.h"
#include "python.h"

namespace tenon::pjrt {
namespace {

// Sharing lets a later write to the host array show through, so it is kept to the arrays that
// XLA:CPU shares too: those aligned to a cache line.
constexpr uintptr_t kSharedAlignment = 64;

Device& DestinationOf(const FromHostArguments& call) {
  if (call.memory != nullptr) return *call.memory->device;
  return call.device != nullptr ? *call.device : *call.client->local_devices[0];
}

bool MayShare(const FromHostArguments& call, const TenonShape& shape, const Device& device) {
  if (call.promise != HostPromise::kWhileShared || !device.has_host_memory ||
      reinterpret_cast<uintptr_t>(call.data) % kSharedAlignment != 0) {
    return false;
  }
  const std::vector<int64_t> wanted = ByteStrides(shape);
  if (call.byte_strides.count > 0) return std::ranges::equal(SpanOf(call.byte_strides), wanted);
  return ByteStrides({shape.type, shape.rank, shape.dims}) == wanted;
}

void ShareWithHost(FromHostArguments& call, const TenonShape& shape, Device& device) {
  using Held = std::shared_ptr<Signal>;
  const auto release = [](void* held) {
    (*std::unique_ptr<Held>(static_cast<Held*>(held)))->Raise();
  };
  const Held released = std::make_shared<Signal>();
  auto held = std::make_unique<Held>(released);
  TenonBuffer* buffer;
  Check(tenon_buffer_import(call.client->handle.get(), device.index, &shape, call.data, release,
                            held.get(), &buffer));
  [[maybe_unused]] const auto* given = held.release();  // The callback owns it now.
  call.buffer = new Buffer(buffer, device);
  call.host_released = EventOf(released);
}

struct Loan {
  Owned<TenonLoan, tenon_loan_destroy> handle;
  const void* data;
};

SharedEvent Awaited(TenonEvent* event) {
  if (!tenon_event_is_ready(event)) ListenForInterrupts();
  return Share(event);
}

SharedEvent EndOf(const Buffer& buffer) {
  TenonEvent* ready;
  Check(tenon_buffer_ready_event(buffer.handle.get(), &ready));
  return Awaited(ready);
}

// Throws if the buffer needs the run whose callback this thread is in.
void CheckWaitCouldEnd(const Buffer& buffer) {
  const SharedEvent end = EndOf(buffer);
  const bool would_return = tenon_event_wait_for(end.get(), 0) != 0;
  if (would_return && !tenon_event_is_ready(end.get())) Check(tenon_event_wait(end.get()));
}

Loan Borrow(const Buffer& buffer) {
  // Python's buffer protocol raises an error of its own, of which the package does not hear.
  if (const std::unique_ptr<Error> failure{Adopt(tenon_event_wait(EndOf(buffer).get()))}) {
    NoteSeen(failure->message);
    throw *failure;
  }
  const void* data;
  TenonLoan* loan;
  Check(tenon_buffer_borrow(buffer.handle.get(), &data, &loan));
  return {decltype(Loan::handle)(loan), data};
}

}  // namespace

void BufferFromHost(FromHostArguments& call) {
  if (call.byte_strides.count != 0 && call.byte_strides.count != call.dims.count) {
    throw Error(TENON_INVALID_ARGUMENT, "a host array needs one stride for each axis");
  }
  const TenonShape given = {ToTenonType(call.type), static_cast<int32_t>(call.dims.count),
                            call.dims.items, MinorToMajor(call.device_order, call.dims.count)};
  const TenonShape shape = AsArray(given);
  Device& device = DestinationOf(call);
  if (given.type != TENON_TYPE_TOKEN && MayShare(call, shape, device))
    return ShareWithHost(call, shape, device);
  const int64_t* strides = call.byte_strides.count > 0 ? call.byte_strides.items : nullptr;
  TenonBuffer* buffer;
  Check(tenon_buffer_from_host(call.client->handle.get(), device.index, &shape, call.data, strides,
                               &buffer));
  call.buffer = new Buffer(buffer, device);
  call.host_released = FinishedEvent();
}

void BufferToHost(ToHostArguments& call) {
  const TenonBuffer* buffer = call.buffer->handle.get();
  const uint64_t size = tenon_buffer_size(buffer);
  if (call.data == nullptr) {
    call.size = size;
    // An empty array may have no address, and then this is a copy whose caller wants an event.
    call.done = size == 0 ? BufferReadyEvent(*call.buffer) : nullptr;
    return;
  }
  if (call.size < size) {
    throw Error(TENON_INVALID_ARGUMENT, "the buffer has " + std::to_string(size) +
                                            " bytes, but there is room for " +
                                            std::to_string(call.size));
  }
  TenonShape on_host = call.buffer->shape();
  if (call.host_order != nullptr && size > 0) {
    on_host.minor_to_major = MinorToMajor(call.host_order, on_host.rank);
  }
  // JAX computes a callback's operations on XLA's CPU device, and waits for this copy to it.
  if (ServesPython()) CheckWaitCouldEnd(*call.buffer);
  TenonEvent* done;
  Check(tenon_buffer_to_host(buffer, call.data, ByteStrides(on_host).data(), &done));
  call.done = EventOf(Awaited(done));
}

Buffer* CopyBuffer(const Buffer& buffer, Device& destination) {
  TenonBuffer* copy;
  Check(tenon_buffer_copy(buffer.handle.get(), destination.client->handle.get(), destination.index,
                          &copy));
  return new Buffer(copy, destination);
}

Event* BufferReadyEvent(Buffer& buffer) {
  TenonEvent* ready;
  // jaxlib aborts if this call fails, so a deleted buffer's error goes into the event.
  Error* error = Adopt(tenon_buffer_ready_event(buffer.handle.get(), &ready));
  return error != nullptr ? FinishedEvent(error) : EventOf(Awaited(ready));
}

void AddExternalReference(Buffer& buffer) {
  Loan loan = Borrow(buffer);
  const std::lock_guard lock(buffer.loan_mutex);
  buffer.loans.push_back(std::move(loan.handle));
  buffer.loaned_data = loan.data;
}

void DropExternalReference(Buffer& buffer) {
  const std::lock_guard lock(buffer.loan_mutex);
  if (buffer.loans.empty()) {
    throw Error(TENON_INVALID_ARGUMENT, "the buffer has no external reference to drop");
  }
  buffer.loans.pop_back();
}

const void* BufferAddress(Buffer& buffer) {
  if (IsAskingAboutWaits()) {
    CheckWaitCouldEnd(buffer);
    return nullptr;
  }
  if (const std::lock_guard lock(buffer.loan_mutex); !buffer.loans.empty()) {
    return buffer.loaned_data;
  }
  return Borrow(buffer).data;
}

}  // namespace tenon::pjrt
