// Tenon for C++20: handles that clean up after themselves, and errors as exceptions. Header only.
// Each class gives its C handle with get(), for what this leaves out.
#pragma once

#include <algorithm>
#include <complex>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "c_api/tenon.h"
#include "cpp_api/tenon_error.h"

namespace tenon {
inline namespace cpp_api {

using Dims = std::vector<int64_t>;

// The element type of a C++ type.
template <typename T>
inline constexpr TenonType kTypeOf = TENON_TYPE_INVALID;
// clang-format off
template <> inline constexpr TenonType kTypeOf<bool> = TENON_TYPE_BOOL;
template <> inline constexpr TenonType kTypeOf<int8_t> = TENON_TYPE_I8;
template <> inline constexpr TenonType kTypeOf<int16_t> = TENON_TYPE_I16;
template <> inline constexpr TenonType kTypeOf<int32_t> = TENON_TYPE_I32;
template <> inline constexpr TenonType kTypeOf<int64_t> = TENON_TYPE_I64;
template <> inline constexpr TenonType kTypeOf<uint8_t> = TENON_TYPE_U8;
template <> inline constexpr TenonType kTypeOf<uint16_t> = TENON_TYPE_U16;
template <> inline constexpr TenonType kTypeOf<uint32_t> = TENON_TYPE_U32;
template <> inline constexpr TenonType kTypeOf<uint64_t> = TENON_TYPE_U64;
template <> inline constexpr TenonType kTypeOf<float> = TENON_TYPE_F32;
template <> inline constexpr TenonType kTypeOf<double> = TENON_TYPE_F64;
template <> inline constexpr TenonType kTypeOf<std::complex<float>> = TENON_TYPE_C64;
template <> inline constexpr TenonType kTypeOf<std::complex<double>> = TENON_TYPE_C128;
// clang-format on

struct Shape {
  TenonType type = TENON_TYPE_INVALID;
  Dims dims = {};
  Dims minor_to_major = {};  // Empty is row-major.

  static Shape Of(const TenonShape& shape) {
    const size_t axes = shape.minor_to_major != nullptr ? shape.rank : 0;
    return {static_cast<TenonType>(shape.type), Dims(shape.dims, shape.dims + shape.rank),
            Dims(shape.minor_to_major, shape.minor_to_major + axes)};
  }

  // Points into this shape.
  TenonShape view() const {
    if (!minor_to_major.empty() && minor_to_major.size() != dims.size())
      throw Error(TENON_INVALID_ARGUMENT, "a layout must list each axis once");
    return {type, static_cast<int32_t>(dims.size()), dims.data(),
            minor_to_major.empty() ? nullptr : minor_to_major.data()};
  }

  // Throws unless `elements` are all of an array of this shape.
  template <typename T>
  void Expect(std::span<const T> elements) const {
    size_t count = 1;
    for (const int64_t size : dims) count *= static_cast<size_t>(size);
    if (kTypeOf<T> != type || elements.size() != count)
      throw Error(TENON_INVALID_ARGUMENT, "the elements do not have the shape's type and count");
  }

  bool operator==(const Shape&) const = default;
};

// Copies share one C handle.
template <typename T, void (*kDestroy)(T*)>
class Handle {
 public:
  explicit Handle(T* owned) : pointer_(owned, kDestroy) {}
  T* get() const { return pointer_.get(); }

 protected:
  // Calls a function whose last parameter gives out a handle.
  template <typename Function, typename... Arguments>
  static T* Create(Function function, Arguments... arguments) {
    T* handle = nullptr;
    Check(function(arguments..., &handle));
    return handle;
  }

 private:
  std::shared_ptr<T> pointer_;
};

// The C handles of a list of objects.
template <typename Object>
auto HandlesOf(const std::vector<Object>& objects) {
  std::vector<decltype(objects[0].get())> handles(objects.size());
  std::ranges::transform(objects, handles.begin(), &Object::get);
  return handles;
}

class Client : public Handle<TenonClient, tenon_client_destroy> {
 public:
  explicit Client(const std::vector<TenonOption>& options = {}) : Handle(Open(options)) {}
  int device_count() const { return tenon_device_count(get()); }

 private:
  static TenonClient* Open(const std::vector<TenonOption>& list) {
    const TenonClientOptions options = {sizeof options, list.data(), list.size()};
    return Create(tenon_client_create, &options);
  }
};

// Elements on the host are in row-major order, whatever the layout on the device.
class Buffer : public Handle<TenonBuffer, tenon_buffer_destroy> {
 public:
  using Handle::Handle;

  template <typename T>
  static Buffer FromHost(const Client& client, const Shape& shape, const std::vector<T>& elements,
                         int device = 0) {
    shape.Expect<T>(elements);
    const TenonShape view = shape.view();
    return Buffer(
        Create(tenon_buffer_from_host, client.get(), device, &view, elements.data(), nullptr));
  }

  // Waits for the buffer.
  template <typename T>
  std::vector<T> ToHost() const {
    std::vector<T> elements(tenon_buffer_size(get()) / sizeof(T));
    shape().Expect<T>(elements);
    Check(tenon_buffer_to_host(get(), elements.data(), nullptr, nullptr));
    return elements;
  }

  Shape shape() const { return Shape::Of(*tenon_buffer_shape(get())); }
};

class Computation : public Handle<TenonComputation, tenon_computation_destroy> {
 public:
  using Handle::Handle;

  // StableHLO text or bytecode, or HLO text.
  static Computation Read(std::string_view source, const TenonReadOptions* options = nullptr) {
    return Computation(Create(tenon_computation_read, source.data(), source.size(), options));
  }

  std::string text() const {
    const char* text = nullptr;
    Check(tenon_computation_text(get(), &text));
    return text;
  }
};

class Executable : public Handle<TenonExecutable, tenon_executable_destroy> {
 public:
  using Handle::Handle;

  Executable(const Client& client, const Computation& computation, int device = 0,
             const TenonCompileOptions* options = nullptr)
      : Handle(Create(tenon_compile, client.get(), device, computation.get(), options)) {}

  const TenonSignature& signature() const { return *tenon_executable_signature(get()); }
  const TenonExecutableInfo& info() const { return *tenon_executable_info(get()); }

  // Starts a run. An error in it is thrown by whatever waits for a result.
  std::vector<Buffer> Start(const std::vector<Buffer>& arguments) const {
    return Launch(arguments, nullptr);
  }

  // Waits for the run to end.
  std::vector<Buffer> Run(const std::vector<Buffer>& arguments) const {
    TenonEvent* done = nullptr;
    std::vector<Buffer> results = Launch(arguments, &done);
    Check(tenon_event_wait(Handle<TenonEvent, tenon_event_destroy>(done).get()));
    return results;
  }

 private:
  std::vector<Buffer> Launch(const std::vector<Buffer>& arguments, TenonEvent** done) const {
    std::vector<TenonBuffer*> results(signature().result_count);
    Check(tenon_execute(get(), HandlesOf(arguments).data(), arguments.size(), nullptr,
                        results.data(), results.size(), done));
    return {results.begin(), results.end()};
  }
};

}  // namespace cpp_api
}  // namespace tenon
