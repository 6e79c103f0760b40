#include "upload.h"

#include <utility>

#include "error.h"

namespace tenon::pjrt {
namespace {

std::unique_ptr<Buffer> StartUpload(Memory& memory, const TenonShape& shape, TenonUpload** upload) {
  TenonBuffer* buffer;
  Check(tenon_upload_create(memory.device->client->handle.get(), memory.device->index, &shape,
                            &buffer, upload));
  return std::make_unique<Buffer>(buffer, memory);
}

}  // namespace

Uploads::Uploads(const CreateUploadsArguments& call)
    : memory_(MemoryFor(*call.client, call.memory, nullptr)) {
  for (size_t i = 0; i < call.shapes.count; ++i) {
    const ShapeSpec& spec = call.shapes.items[i];
    const MemoryOrder* order = i < call.orders.count ? call.orders.items[i] : nullptr;
    Upload& upload = uploads_.emplace_back();
    upload.buffer = StartUpload(memory_, ShapeOf(spec.type, spec.dims, order), &upload.handle);
    upload.size = tenon_buffer_size(upload.buffer->handle.get());
  }
}

Uploads::Upload::~Upload() {
  if (handle == nullptr) return;
  tenon_upload_finish(handle, tenon_error_create(TENON_ABORTED,
                                                 "the transfer manager was destroyed before the "
                                                 "buffer's last transfer"));
}

Uploads::Upload& Uploads::At(int32_t index) {
  if (index >= 0 && index < std::ssize(uploads_)) return uploads_[index];
  throw Error(TENON_INVALID_ARGUMENT, "there is no buffer " + std::to_string(index) + " among " +
                                          std::to_string(uploads_.size()));
}

Buffer* Uploads::TakeBuffer(int32_t index) {
  Upload& upload = At(index);
  const std::lock_guard lock(upload.mutex);
  if (upload.buffer != nullptr) return upload.buffer.release();
  throw Error(TENON_FAILED_PRECONDITION, "the buffer has been retrieved already");
}

void Uploads::Write(const UploadArguments& call) {
  Upload& upload = At(call.index);
  {
    const std::shared_lock lock(upload.mutex);
    if (upload.handle == nullptr)
      throw Error(TENON_FAILED_PRECONDITION, "the buffer has had its last transfer");
    Check(tenon_upload_write(upload.handle, call.offset, call.data, call.size));
  }
  if (call.is_last) Finish(upload, nullptr);
}

void Uploads::Fail(int32_t index, TenonCode code, std::string_view message) {
  Upload& upload = At(index);
  Finish(upload, tenon_error_create(code, std::string(message).c_str()));
}

void Uploads::Finish(Upload& upload, TenonError* error) {
  std::unique_lock lock(upload.mutex);
  TenonUpload* handle = std::exchange(upload.handle, nullptr);
  lock.unlock();  // Finishing calls the buffer's waiters.
  tenon_upload_finish(handle, error);
}

void CreateUninitializedBuffer(UninitializedArguments& call) {
  TenonUpload* upload;
  call.buffer = StartUpload(MemoryFor(*call.client, call.memory, call.device),
                            ShapeOf(call.type, call.dims, call.order), &upload)
                    .release();
  tenon_upload_finish(upload, nullptr);
}

}  // namespace tenon::pjrt
