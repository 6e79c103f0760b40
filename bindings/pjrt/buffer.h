#pragma once

#include <mutex>
#include <vector>

#include "abi.h"
#include "c_api/tenon.h"
#include "shape.h"
#include "views.h"

namespace tenon::pjrt {

struct Buffer {
  Buffer(TenonBuffer* handle, Memory& memory) : handle(handle), memory(&memory) {}

  TenonShape shape() const { return AsArray(*tenon_buffer_shape(handle.get())); }

  Owned<TenonBuffer, tenon_buffer_destroy> handle;
  Memory* memory;
  std::once_flag order_flag;
  std::vector<int64_t> minor_to_major;  // Once it has been asked for.

  std::mutex loan_mutex;
  std::vector<Owned<TenonLoan, tenon_loan_destroy>> loans;  // One for each external reference.
  const void* loaned_data = nullptr;
};

void BufferFromHost(FromHostArguments& call);
void BufferToHost(ToHostArguments& call);
void ViewHostMemory(ViewArguments& call);
void CopyRawToHost(RawToHostArguments& call);
MemoryOrder OrderOf(Buffer& buffer);
Buffer* CopyBuffer(const Buffer& buffer, Memory& destination);
Event* BufferReadyEvent(Buffer& buffer);

// An external reference keeps the elements in place and unchanged, so NumPy can view them.
void AddExternalReference(Buffer& buffer);
void DropExternalReference(Buffer& buffer);
const void* BufferAddress(Buffer& buffer);

}  // namespace tenon::pjrt
