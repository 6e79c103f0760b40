#include "buffer.h"

#include <algorithm>
#include <functional>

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

bool MayShare(const FromHostArguments& call, const TenonShape& shape, const Device& device) {
  if (call.promise != HostPromise::kWhileShared || !device.has_host_memory ||
      reinterpret_cast<uintptr_t>(call.data) % kSharedAlignment != 0) {
    return false;
  }
  const std::vector<int64_t> wanted = ByteStrides(shape);
  if (call.byte_strides.count > 0) return std::ranges::equal(SpanOf(call.byte_strides), wanted);
  return ByteStrides({shape.type, shape.rank, shape.dims}) == wanted;
}

// Calls `release` once the elements are no longer used, unless this throws.
Buffer* Import(Memory& memory, const TenonShape& shape, const void* data,
               std::function<void()> release) {
  using Release = std::function<void()>;
  const auto call_once = [](void* held) {
    (*std::unique_ptr<Release>(static_cast<Release*>(held)))();
  };
  auto held = std::make_unique<Release>(std::move(release));
  TenonBuffer* buffer;
  Check(tenon_buffer_import(memory.device->client->handle.get(), memory.device->index, &shape, data,
                            call_once, held.get(), &buffer));
  [[maybe_unused]] const auto* given = held.release();  // The callback owns it now.
  return new Buffer(buffer, memory);
}

void ShareWithHost(FromHostArguments& call, const TenonShape& shape, Memory& memory) {
  const auto released = std::make_shared<Signal>();
  call.buffer = Import(memory, shape, call.data, [released] { released->Raise(); });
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
  const TenonShape shape = ShapeOf(call.type, call.dims, call.device_order);
  Memory& memory = MemoryFor(*call.client, call.memory, call.device);
  const Device& device = *memory.device;
  if (ToTenonType(call.type) != TENON_TYPE_TOKEN && MayShare(call, shape, device))
    return ShareWithHost(call, shape, memory);
  const int64_t* strides = call.byte_strides.count > 0 ? call.byte_strides.items : nullptr;
  TenonBuffer* buffer;
  Check(tenon_buffer_from_host(call.client->handle.get(), device.index, &shape, call.data, strides,
                               &buffer));
  call.buffer = new Buffer(buffer, memory);
  call.host_released = FinishedEvent();
}

void ViewHostMemory(ViewArguments& call) {
  call.buffer = Import(MemoryFor(*call.client, call.memory, call.device),
                       ShapeOf(call.type, call.dims, call.order), call.data, [call] {
                         if (call.release != nullptr) call.release(call.data, call.context);
                       });
}

void CopyRawToHost(RawToHostArguments& call) {
  const TenonBuffer* buffer = call.buffer->handle.get();
  const auto size = static_cast<int64_t>(tenon_buffer_size(buffer));
  if (call.offset < 0 || call.size < 0 || call.size > size - call.offset) {
    throw Error(TENON_INVALID_ARGUMENT, "cannot read " + std::to_string(call.size) + " bytes at " +
                                            std::to_string(call.offset) + " of " +
                                            std::to_string(size));
  }
  if (call.size == size) {
    TenonEvent* done;
    Check(tenon_buffer_to_host(buffer, call.data, ByteStrides(call.buffer->shape()).data(), &done));
    call.done = EventOf(Awaited(done));
    return;
  }
  const Loan loan = Borrow(*call.buffer);
  std::copy_n(static_cast<const char*>(loan.data) + call.offset, call.size,
              static_cast<char*>(call.data));
  call.done = FinishedEvent();
}

MemoryOrder OrderOf(Buffer& buffer) {
  std::call_once(buffer.order_flag, [&] { buffer.minor_to_major = MinorToMajor(buffer.shape()); });
  return {.header = {sizeof(MemoryOrder)},
          .inner_header = {offsetof(MemoryOrder, kind) - offsetof(MemoryOrder, inner_header)},
          .axes = ListOf(buffer.minor_to_major),
          .kind = MemoryOrder::kTiled};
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
  // A callback may be waiting for this copy, to NumPy or to XLA's CPU device.
  if (ServesPython()) CheckWaitCouldEnd(*call.buffer);
  TenonEvent* done;
  Check(tenon_buffer_to_host(buffer, call.data, ByteStrides(on_host).data(), &done));
  call.done = EventOf(Awaited(done));
}

Buffer* CopyBuffer(const Buffer& buffer, Memory& destination) {
  const Device& device = *destination.device;
  TenonBuffer* copy;
  Check(tenon_buffer_copy(buffer.handle.get(), device.client->handle.get(), device.index, &copy));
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
