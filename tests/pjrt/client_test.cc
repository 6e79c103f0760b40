// Drives the adapter as a client other than JAX does: with text, and without compile options.
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "bindings/pjrt/abi.h"
#include "bindings/pjrt/views.h"

extern "C" const void* GetPjrtApi();

namespace tenon::pjrt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Offsets in the table of functions, from pjrt_c_api.h.
enum Slot : size_t {
  kErrorDestroy = 40,
  kErrorMessage = 48,
  kErrorGetCode = 56,
  kEventDestroy = 80,
  kEventAwait = 104,
  kClientCreate = 120,
  kClientDestroy = 128,
  kClientLookupDevice = 176,
  kClientCompile = 200,
  kClientBufferFromHostBuffer = 216,
  kLoadedExecutableDestroy = 440,
  kLoadedExecutableExecute = 480,
  kExecutableDeserializeAndLoad = 488,
  kBufferDestroy = 504,
  kBufferDevice = 560,
  kBufferDelete = 576,
  kBufferToHostBuffer = 600,
  kBufferReadyEvent = 616,
  kClientDmaMap = 920,
  kTableSize = 1120,
};

constexpr int32_t kS32 = 4;
constexpr int64_t kDims[] = {2, 3};
constexpr std::string_view kSquare = R"(
  func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
    %y = stablehlo.multiply %x, %x : tensor<2x3xi32>
    return %y : tensor<2x3xi32>
  })";

Function FunctionAt(size_t offset) {
  Function function;
  std::memcpy(static_cast<void*>(&function), static_cast<const char*>(GetPjrtApi()) + offset,
              sizeof function);
  return function;
}

// Returns the error's code and message, or nothing if the call succeeds.
template <typename Arguments>
std::string Call(Slot slot, Arguments&& arguments) {
  if (arguments.header.size == 0) arguments.header.size = sizeof arguments;
  Error* error = FunctionAt(slot)(&arguments);
  if (error == nullptr) return "";
  Query<Error, int32_t> code = {{sizeof code}, error};
  Query<Error, Text> message = {{sizeof message}, error};
  Action<Error> destroy = {{sizeof destroy}, error};
  FunctionAt(kErrorGetCode)(&code);
  FunctionAt(kErrorMessage)(&message);
  const std::string text = std::to_string(code.answer) + " " + std::string(ViewOf(message.answer));
  FunctionAt(kErrorDestroy)(&destroy);
  return text;
}

template <typename Handle>
void Do(Slot slot, Handle* handle) {
  EXPECT_EQ(Call(slot, Action<Handle>{{}, handle}), "");
}

std::string Finish(Event* event) {
  const std::string outcome = Call(kEventAwait, Action<Event>{{}, event});
  Do(kEventDestroy, event);
  return outcome;
}

class Pjrt : public ::testing::Test {
 protected:
  void SetUp() override {
    NamedValue devices = Named("cpu_devices", NamedValue::kInteger);
    devices.integer = 2;
    CreateClientArguments call = {.options = {&devices, 1}};
    ASSERT_EQ(Call(kClientCreate, call), "");
    client_ = call.client;
  }

  void TearDown() override {
    for (Buffer* buffer : buffers_) Do(kBufferDestroy, buffer);
    Do(kLoadedExecutableDestroy, executable_);
    Do(kClientDestroy, client_);
  }

  Device* DeviceAt(int32_t id) {
    FindDeviceArguments call = {.client = client_, .id = id};
    EXPECT_EQ(Call(kClientLookupDevice, call), "");
    return call.device;
  }

  std::string Compile(std::string_view source, std::string_view format = "mlir",
                      std::string_view options = "") {
    std::string code(source);
    const ProgramText program = {{sizeof program}, code.data(), code.size(), ListOf(format)};
    CompileArguments call = {.client = client_, .program = &program, .options = ListOf(options)};
    const std::string outcome = Call(kClientCompile, call);
    executable_ = call.executable;
    return outcome;
  }

  Buffer* Upload(Device* device) {
    const int32_t values[] = {1, 2, 3, 4, 5, 6};
    FromHostArguments call = {
        .client = client_, .data = values, .type = kS32, .dims = {kDims, 2}, .device = device};
    EXPECT_EQ(Call(kClientBufferFromHostBuffer, call), "");
    EXPECT_EQ(Finish(call.host_released), "");
    return buffers_.emplace_back(call.buffer);
  }

  Buffer* Execute(Buffer* argument, Device* device) {
    Buffer* result = nullptr;
    Buffer** const arguments = &argument;
    Buffer** const results = &result;
    ExecuteArguments call = {.executable = executable_,
                             .arguments = &arguments,
                             .device_count = 1,
                             .argument_count = 1,
                             .results = &results,
                             .device = device};
    EXPECT_EQ(Call(kLoadedExecutableExecute, call), "");
    return buffers_.emplace_back(result);
  }

  std::array<int32_t, 6> Download(Buffer* buffer, const MemoryOrder* order = nullptr) {
    std::array<int32_t, 6> values = {};
    ToHostArguments call = {.buffer = buffer, .host_order = order};
    EXPECT_EQ(Call(kBufferToHostBuffer, call), "");
    EXPECT_EQ(call.size, sizeof values);
    call.data = values.data();
    EXPECT_EQ(Call(kBufferToHostBuffer, call), "");
    EXPECT_EQ(Finish(call.done), "");
    return values;
  }

  Client* client_ = nullptr;
  LoadedExecutable* executable_ = nullptr;
  std::vector<Buffer*> buffers_;
};

TEST_F(Pjrt, FillsEverySlotAndNamesTheUnimplementedOnes) {
  EXPECT_EQ(static_cast<const Header*>(GetPjrtApi())->size, kTableSize);
  for (size_t offset = kErrorDestroy; offset < kTableSize; offset += sizeof(Function)) {
    EXPECT_NE(FunctionAt(offset), nullptr) << offset;
  }
  EXPECT_EQ(Call(kClientDmaMap, Action<Client>{{}, client_}),
            "12 Tenon does not implement PJRT_Client_DmaMap");
}

TEST_F(Pjrt, RunsText) {
  ASSERT_EQ(Compile(kSquare), "");
  EXPECT_THAT(Download(Execute(Upload(DeviceAt(0)), nullptr)), ElementsAre(1, 4, 9, 16, 25, 36));
}

TEST_F(Pjrt, RunsOnTheDeviceThatTheCallNames) {
  ASSERT_EQ(Compile(kSquare), "");
  Query<Buffer, Device*> place = {{}, Execute(Upload(DeviceAt(1)), DeviceAt(1))};
  ASSERT_EQ(Call(kBufferDevice, place), "");
  EXPECT_EQ(place.answer, DeviceAt(1));
  EXPECT_THAT(Download(place.subject), ElementsAre(1, 4, 9, 16, 25, 36));
}

TEST_F(Pjrt, CopiesToTheHostInTheOrderAskedFor) {
  const int64_t columns_first[] = {0, 1};
  const MemoryOrder order = {.axes = {columns_first, 2}};
  EXPECT_THAT(Download(Upload(DeviceAt(0)), &order), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(Pjrt, ADeletedBufferFailsInItsEvent) {
  Query<Buffer, Event*> ready = {{}, Upload(DeviceAt(0))};
  Do(kBufferDelete, ready.subject);
  ASSERT_EQ(Call(kBufferReadyEvent, ready), "");
  EXPECT_THAT(Finish(ready.answer), HasSubstr("deleted"));
}

TEST_F(Pjrt, RefusesBadInput) {
  EXPECT_THAT(Compile("func.func @main("), HasSubstr("3 program:1:"));
  EXPECT_THAT(Compile(kSquare, "hlo"), HasSubstr("not \"hlo\""));
  EXPECT_THAT(Compile(kSquare, "mlir", "\x1a\x7f"), HasSubstr("not a protocol buffer"));
  EXPECT_THAT(Compile(kSquare, "mlir", "\x1a\x02\x08\x07"),
              HasSubstr("no device 7: plugin cpu has 2"));
  EXPECT_THAT(Call(kExecutableDeserializeAndLoad,
                   DeserializeArguments{.client = client_, .bytes = ListOf(kSquare)}),
              HasSubstr("not an executable"));
  EXPECT_THAT(Call(kClientLookupDevice, Action<Client>{{}, client_}), HasSubstr("too old"));
}

}  // namespace
}  // namespace tenon::pjrt
