// Handlers as a library would write them. test_jax_ffi.py compiles this against jaxlib's headers.
#include <atomic>
#include <chrono>
#include <cstring>
#include <latch>
#include <mutex>
#include <sstream>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Floats = ffi::Buffer<ffi::F32>;
using FloatResult = ffi::ResultBuffer<ffi::F32>;
using IntResult = ffi::ResultBuffer<ffi::S32>;

ffi::Error Affine(Floats x, float scale, ffi::Span<const int64_t> shifts, std::string_view mode,
                  FloatResult y) {
  if (mode != "plain") return ffi::Error::InvalidArgument("the mode is not plain");
  for (size_t i = 0; i < x.element_count(); ++i)
    y->typed_data()[i] = scale * x.typed_data()[i] + static_cast<float>(shifts[i % shifts.size()]);
  return ffi::Error::Success();
}

// Asking for an attribute by any other type than its own fails.
ffi::Error Describe(ffi::Dictionary all) {
  const ffi::Dictionary inner = *all.get<ffi::Dictionary>("inner");
  std::ostringstream text;
  text << *all.get<bool>("flag") << ' ' << +*all.get<int8_t>("small") << ' '
       << *all.get<uint64_t>("large") << ' ' << *all.get<double>("real") << ' '
       << *inner.get<uint16_t>("count") << ' ' << (*all.get<ffi::Span<const float>>("same"))[2]
       << ' ' << all.get<ffi::Span<const int32_t>>("empty")->size() << ' '
       << inner.get<std::string_view>("text")->size() << ' '
       << all.get<int32_t>("small").has_error();
  return ffi::Error::InvalidArgument(text.str());
}

ffi::Error CopyBytes(ffi::AnyBuffer from, ffi::Result<ffi::AnyBuffer> to, int64_t count) {
  if (reinterpret_cast<uintptr_t>(from.untyped_data()) % 64 != 0)
    return ffi::Error::Internal("the operand is not aligned");
  std::memcpy(to->untyped_data(), from.untyped_data(), count);
  return ffi::Error::Success();
}

ffi::Error NegateOperand(Floats x, FloatResult) {
  for (size_t i = 0; i < x.element_count(); ++i) x.typed_data()[i] *= -1;
  return ffi::Error::Success();
}

std::atomic<int> live_counters = 0;

struct Counter {
  static ffi::TypeId id;
  explicit Counter(int32_t start) : next(start) { ++live_counters; }
  ~Counter() { --live_counters; }
  int32_t next;
};
ffi::TypeId Counter::id = {};

ffi::ErrorOr<std::unique_ptr<Counter>> StartCounter(int32_t start) {
  if (start < 0) return ffi::Unexpected(ffi::Error::InvalidArgument("it starts below zero"));
  return std::make_unique<Counter>(start);
}

ffi::Error Count(Counter* counter, int32_t, IntResult result) {
  *result->typed_data() = counter->next++;
  return ffi::Error::Success();
}

// Each task waits for its scheduler and for all the others, so they must run side by side on other
// threads. Gives how many met.
ffi::Error MeetInPool(ffi::ThreadPool pool, IntResult result) {
  const int64_t count = pool.num_threads();
  std::atomic<int32_t> arrived = 0;
  std::atomic<int32_t> met = 0;
  std::latch ended(count);
  std::mutex mutex;
  std::unique_lock scheduling(mutex);
  for (int64_t i = 0; i < count; ++i) {
    pool.Schedule([&] {
      {
        const std::lock_guard lock(mutex);
        ++arrived;
      }
      for (int look = 0; look < 10'000 && arrived < count; ++look)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      met += arrived == count;
      ended.count_down();
    });
  }
  scheduling.unlock();
  ended.wait();
  *result->typed_data() = met;
  return ffi::Error::Success();
}

ffi::Future SquareLater(ffi::ThreadPool pool, Floats x, FloatResult y) {
  ffi::CountDownPromise promise(static_cast<int64_t>(x.element_count()));
  ffi::Future future(promise);
  for (size_t i = 0; i < x.element_count(); ++i) {
    pool.Schedule([=]() mutable {
      y->typed_data()[i] = x.typed_data()[i] * x.typed_data()[i];
      promise.CountDown(x.typed_data()[i] < 0 ? ffi::Error::Internal("it is negative")
                                              : ffi::Error::Success());
    });
  }
  return future;
}

// Gives the device's number and the rows that the call got.
ffi::Error Locate(int32_t device, Floats x, IntResult result) {
  const int64_t rows = x.dimensions()[0];
  for (int64_t i = 0; i < rows; ++i) {
    result->typed_data()[2 * i] = device;
    result->typed_data()[2 * i + 1] = static_cast<int32_t>(rows);
  }
  return ffi::Error::Success();
}

}  // namespace

using ffi::Ffi;
using Ints = ffi::Buffer<ffi::S32>;

XLA_FFI_DEFINE_HANDLER_SYMBOL(affine, Affine,
                              Ffi::Bind()
                                  .Arg<Floats>()
                                  .Attr<float>("scale")
                                  .Attr<ffi::Span<const int64_t>>("shifts")
                                  .Attr<std::string_view>("mode")
                                  .Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(describe, Describe, Ffi::Bind().Attrs());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    copy_bytes, CopyBytes,
    Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Attr<int64_t>("count"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(negate_operand, NegateOperand,
                              Ffi::Bind().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(start_counter, StartCounter,
                              Ffi::BindInstantiate().Attr<int32_t>("start"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    count, Count, Ffi::Bind().Ctx<ffi::State<Counter>>().Attr<int32_t>("start").Ret<Ints>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(meet_in_pool, MeetInPool,
                              Ffi::Bind().Ctx<ffi::ThreadPool>().Ret<Ints>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(square_later, SquareLater,
                              Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(locate, Locate,
                              Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Arg<Floats>().Ret<Ints>());

extern "C" {
void* counter_id() { return &Counter::id; }
void* counter_info() {
  static ffi::TypeInfo info = ffi::MakeTypeInfo<Counter>();
  return &info;
}
int count_live_counters() { return live_counters; }
}
