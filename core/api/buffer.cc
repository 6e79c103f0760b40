#include "core/api/handles.h"
#include "core/runtime/errors.h"
#include "core/runtime/memory/strided_copy.h"

struct TenonLoan {
  explicit TenonLoan(tenon::ArrayRef lent) : array(std::move(lent)) { ++array->loans; }
  TenonLoan(const TenonLoan&) = delete;
  TenonLoan& operator=(const TenonLoan&) = delete;
  ~TenonLoan() {
    if (array->may_have_copies) array->device->ForgetCopiesOf(array.get());
    --array->loans;
  }

  tenon::ArrayRef array;
};

struct TenonUpload {
  tenon::ArrayRef array;
};

using namespace tenon;

absl::StatusOr<ArrayRef> TenonBuffer::array() const {
  const std::lock_guard lock(mutex_);
  if (array_ == nullptr) return InvalidArgument("the buffer has been deleted or donated");
  return array_;
}

bool TenonBuffer::is_deleted() const {
  const std::lock_guard lock(mutex_);
  return array_ == nullptr;
}

void TenonBuffer::Delete() {
  // Dropped after the lock, since that may call the `release` of imported memory.
  ArrayRef dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(array_);
}

namespace {

absl::StatusOr<ArrayRef> ArrayOf(const TenonBuffer* buffer) {
  TENON_REQUIRE_POINTER(buffer);
  TENON_ASSIGN_OR_RETURN(ArrayRef array, buffer->array());
  // A forked child has a copy of the host's memory, but no thread that would finish the array.
  if (!array->ready->is_ready() || !array->device->has_host_memory()) {
    TENON_RETURN_IF_ERROR(array->device->backend().owning_process().Check());
  }
  return array;
}

Dims HostStrides(const Shape& shape, const int64_t* byte_strides) {
  if (byte_strides != nullptr) return Dims(byte_strides, byte_strides + shape.rank());
  return ByteStrides({shape.type, shape.dims});
}

}  // namespace

TenonError* tenon_buffer_from_host(TenonClient* client, int32_t device, const TenonShape* shape,
                                   const void* data, const int64_t* byte_strides,
                                   TenonBuffer** buffer) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(buffer);
    TENON_ASSIGN_OR_RETURN(auto target, FindDevice(client, device));
    TENON_ASSIGN_OR_RETURN(Shape checked, ReadShape(shape));
    if (checked.bytes() > 0) TENON_REQUIRE_POINTER(data);
    const Dims strides = HostStrides(checked, byte_strides);
    TENON_ASSIGN_OR_RETURN(ArrayRef array,
                           CopyFromHost(std::move(target), std::move(checked), data, strides));
    *buffer = new TenonBuffer(std::move(array));
    return absl::OkStatus();
  });
}

TenonError* tenon_buffer_import(TenonClient* client, int32_t device, const TenonShape* shape,
                                const void* data, void (*release)(void* context), void* context,
                                TenonBuffer** buffer) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(buffer);
    TENON_ASSIGN_OR_RETURN(auto target, FindDevice(client, device));
    TENON_ASSIGN_OR_RETURN(Shape checked, ReadShape(shape));
    if (checked.bytes() > 0) TENON_REQUIRE_POINTER(data);
    const auto succeeded = std::make_shared<bool>(false);
    const auto end_use = [=] {
      if (*succeeded && release != nullptr) release(context);
    };
    TENON_ASSIGN_OR_RETURN(ArrayRef array,
                           ImportFromHost(std::move(target), std::move(checked), data, end_use));
    *buffer = new TenonBuffer(std::move(array));
    *succeeded = true;
    return absl::OkStatus();
  });
}

TenonError* tenon_upload_create(TenonClient* client, int32_t device, const TenonShape* shape,
                                TenonBuffer** buffer, TenonUpload** upload) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(buffer);
    TENON_REQUIRE_POINTER(upload);
    TENON_ASSIGN_OR_RETURN(auto target, FindDevice(client, device));
    TENON_ASSIGN_OR_RETURN(Shape checked, ReadShape(shape));
    const auto array = std::make_shared<Array>(
        std::move(target), std::make_shared<Shape>(std::move(checked)), std::make_shared<Event>());
    TENON_ASSIGN_OR_RETURN(array->allocation,
                           array->device->memory().Allocate(array->shape->bytes()));
    auto handle = std::make_unique<TenonBuffer>(array);
    *upload = new TenonUpload{array};
    *buffer = handle.release();
    return absl::OkStatus();
  });
}

TenonError* tenon_upload_write(TenonUpload* upload, uint64_t offset, const void* data,
                               uint64_t size) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(upload);
    if (size > 0) TENON_REQUIRE_POINTER(data);
    const Array& array = *upload->array;
    TENON_RETURN_IF_ERROR(array.device->backend().owning_process().Check());
    const uint64_t room = array.shape->bytes();
    if (offset > room || size > room - offset)
      return InvalidArgument("cannot write ", size, " bytes at ", offset, " of ", room);
    return array.device->Write(data, {array.memory(), offset, size});
  });
}

void tenon_upload_finish(TenonUpload* upload, TenonError* error) {
  tenon_error_destroy(Guard([&] {
    std::unique_ptr<TenonUpload> finished(upload);
    absl::Status outcome = ToStatus(error);
    TENON_REQUIRE_POINTER(upload);
    const std::shared_ptr<Event> ready = finished->array->ready;
    finished.reset();  // A run that waits for the array may then take over its memory.
    ready->Set(std::move(outcome));
    return absl::OkStatus();
  }));
}

TenonError* tenon_buffer_to_host(const TenonBuffer* buffer, void* data, const int64_t* byte_strides,
                                 TenonEvent** done) {
  return Guard([&] {
    TENON_ASSIGN_OR_RETURN(ArrayRef array, ArrayOf(buffer));
    if (buffer->shape().bytes() > 0) TENON_REQUIRE_POINTER(data);
    // A caller that waits anyway need not queue behind later work.
    if (done == nullptr) TENON_RETURN_IF_ERROR(Await(*array->ready));
    auto copied = std::make_unique<TenonEvent>();
    copied->event = CopyToHost(std::move(array), data, HostStrides(buffer->shape(), byte_strides));
    if (done == nullptr) return absl::Status(copied->event->Wait());
    copied->writes_to_host = true;
    *done = copied.release();
    return absl::OkStatus();
  });
}

TenonError* tenon_buffer_copy(const TenonBuffer* buffer, TenonClient* client, int32_t device,
                              TenonBuffer** copy) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(copy);
    TENON_ASSIGN_OR_RETURN(auto target, FindDevice(client, device));
    TENON_ASSIGN_OR_RETURN(ArrayRef array, ArrayOf(buffer));
    TENON_RETURN_IF_ERROR(array->device->backend().owning_process().Check());
    *copy = new TenonBuffer(CopyToDevice(std::move(array), std::move(target)));
    return absl::OkStatus();
  });
}

TenonError* tenon_buffer_borrow(const TenonBuffer* buffer, const void** data, TenonLoan** loan) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(data);
    TENON_REQUIRE_POINTER(loan);
    TENON_ASSIGN_OR_RETURN(const ArrayRef array, ArrayOf(buffer));
    TENON_RETURN_IF_ERROR(RequireHostMemory(*array->device));
    TENON_RETURN_IF_ERROR(Await(*array->ready));
    *loan = new TenonLoan(array);
    *data = array->device->HostAddress(array->binding());
    return absl::OkStatus();
  });
}

void tenon_loan_destroy(TenonLoan* loan) { delete loan; }

TenonError* tenon_buffer_ready_event(const TenonBuffer* buffer, TenonEvent** ready) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(ready);
    TENON_ASSIGN_OR_RETURN(const ArrayRef array, ArrayOf(buffer));
    *ready = new TenonEvent{array->ready};
    return absl::OkStatus();
  });
}

const TenonShape* tenon_buffer_shape(const TenonBuffer* buffer) {
  return buffer != nullptr ? buffer->shape_view() : nullptr;
}

uint64_t tenon_buffer_size(const TenonBuffer* buffer) {
  return buffer != nullptr ? buffer->shape().bytes() : 0;
}

int32_t tenon_buffer_device(const TenonBuffer* buffer) {
  return buffer != nullptr ? buffer->device() : 0;
}

void tenon_buffer_delete(TenonBuffer* buffer) {
  if (buffer != nullptr) buffer->Delete();
}

int32_t tenon_buffer_is_deleted(const TenonBuffer* buffer) {
  return buffer != nullptr && buffer->is_deleted();
}

void tenon_buffer_destroy(TenonBuffer* buffer) { delete buffer; }
