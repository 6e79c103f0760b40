#include "core/runtime/memory/array.h"

#include "core/runtime/cancellation.h"
#include "core/runtime/memory/strided_copy.h"

namespace tenon {
namespace {

// Work that reads one array.
class Transfer final : public Work {
 public:
  using Action = std::function<absl::Status(const Array& source)>;

  Transfer(ArrayRef source, Action action)
      : source_(std::move(source)), action_(std::move(action)) {}

  Events MissingInputs() const override {
    return source_->ready->is_ready() ? Events() : Events{source_->ready};
  }
  absl::Status Issue() override { return WaitUntilIssued(*source_); }
  // Where a device does the copying, later runs need not wait for it.
  bool Detach(const std::shared_ptr<Event>& /*done*/) override {
    return !source_->device->has_host_memory();
  }
  absl::Status Finish() override {
    TENON_RETURN_IF_ERROR(source_->ready->Wait());
    return action_(*source_);
  }

 private:
  ArrayRef source_;
  Action action_;
};

void StartTransfer(ArrayRef source, Transfer::Action action, std::shared_ptr<Event> done,
                   RunInline run_inline) {
  const std::shared_ptr<Device> device = source->device;
  device->sequencer().Submit(std::make_unique<Transfer>(std::move(source), std::move(action)),
                             std::move(done), run_inline);
}

ArrayRef NewReadyArray(std::shared_ptr<Device> device, Shape shape) {
  return std::make_shared<Array>(std::move(device), std::make_shared<Shape>(std::move(shape)),
                                 Event::Succeeded());
}

auto NewStagingArea(const Shape& shape) {
  return std::make_unique_for_overwrite<std::byte[]>(shape.bytes());
}

absl::Status WriteStrided(const std::byte* data, const Dims& strides, const Array& array) {
  const Shape& shape = *array.shape;
  if (IsDense(shape, strides)) return array.device->Write(data, array.binding());
  if (std::byte* address = array.device->HostAddress(array.binding())) {
    CopyStrided(shape, data, strides, address, ByteStrides(shape));
    return absl::OkStatus();
  }
  const auto staged = NewStagingArea(shape);
  CopyStrided(shape, data, strides, staged.get(), ByteStrides(shape));
  return array.device->Write(staged.get(), array.binding());
}

// Passes `use` the array's elements in host memory.
template <typename Use>
absl::Status WithElements(const Array& array, const Use& use) {
  if (const std::byte* address = array.device->HostAddress(array.binding())) return use(address);
  const auto staged = NewStagingArea(*array.shape);
  TENON_RETURN_IF_ERROR(array.device->Read(array.binding(), staged.get()));
  return use(staged.get());
}

absl::Status ReadStrided(const Array& array, std::byte* data, const Dims& strides) {
  const Shape& shape = *array.shape;
  if (IsDense(shape, strides)) return array.device->Read(array.binding(), data);
  return WithElements(array, [&](const std::byte* elements) {
    CopyStrided(shape, elements, ByteStrides(shape), data, strides);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status WaitUntilIssued(const Array& array) {
  if (!array.ready->is_ready() && array.is_issued) return absl::OkStatus();
  return WaitUnlessCancelled(*array.ready);
}

absl::StatusOr<ArrayRef> CopyFromHost(std::shared_ptr<Device> device, Shape shape, const void* data,
                                      const Dims& byte_strides) {
  ArrayRef array = NewReadyArray(std::move(device), std::move(shape));
  TENON_ASSIGN_OR_RETURN(array->allocation,
                         array->device->memory().Allocate(array->shape->bytes()));
  TENON_RETURN_IF_ERROR(WriteStrided(static_cast<const std::byte*>(data), byte_strides, *array));
  return array;
}

absl::StatusOr<ArrayRef> ImportFromHost(std::shared_ptr<Device> device, Shape shape,
                                        const void* data, std::function<void()> release) {
  TENON_RETURN_IF_ERROR(RequireHostMemory(*device));
  const int64_t size = shape.bytes();
  const int alignment = ByteSize(ComponentType(shape.type));
  if (size > 0 && reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    return InvalidArgument("memory to import as ", ToString(shape), " must be aligned to ",
                           alignment, " bytes");
  }
  ArrayRef array = NewReadyArray(std::move(device), std::move(shape));
  TENON_ASSIGN_OR_RETURN(array->imported, array->device->Wrap(data, size, std::move(release)));
  return array;
}

std::shared_ptr<Event> CopyToHost(ArrayRef array, void* data, Dims byte_strides) {
  auto done = std::make_shared<Event>();
  auto read = [data, done, strides = std::move(byte_strides)](const Array& source) {
    if (done->is_cancelled()) return Cancellation();
    return ReadStrided(source, static_cast<std::byte*>(data), strides);
  };
  StartTransfer(std::move(array), std::move(read), done, RunInline::kAlways);
  return done;
}

ArrayRef CopyToDevice(ArrayRef array, std::shared_ptr<Device> device) {
  const auto bytes = static_cast<double>(array->shape->bytes());
  const bool is_tiny = array->device->IsTiny(0, bytes) && device->IsTiny(0, bytes);
  auto copy = std::make_shared<Array>(std::move(device), array->shape, std::make_shared<Event>());
  auto write = [copy](const Array& source) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(copy->allocation, copy->device->memory().Allocate(copy->shape->bytes()));
    const Backend& backend = source.device->backend();
    if (&backend == &copy->device->backend() && backend.peer_copy() != nullptr) {
      return source.device->CopyToPeer(source.binding(), *copy->device, copy->binding());
    }
    return WithElements(source, [&](const std::byte* elements) {
      return copy->device->Write(elements, copy->binding());
    });
  };
  StartTransfer(std::move(array), std::move(write), copy->ready,
                is_tiny ? RunInline::kAlways : RunInline::kNever);
  return copy;
}

}  // namespace tenon
