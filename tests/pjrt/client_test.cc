// Drives the adapter as a client other than JAX does: with text, and without compile options.
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "bindings/pjrt/abi.h"
#include "bindings/pjrt/ffi_abi.h"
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
  kClientPlatformName = 136,
  kClientLookupDevice = 176,
  kClientCompile = 200,
  kClientBufferFromHostBuffer = 216,
  kLoadedExecutableDestroy = 440,
  kLoadedExecutableExecute = 480,
  kExecutableDeserializeAndLoad = 488,
  kBufferDestroy = 504,
  kBufferGetMemoryLayout = 544,
  kBufferDevice = 560,
  kBufferDelete = 576,
  kBufferToHostBuffer = 600,
  kBufferReadyEvent = 616,
  kTopologyCreate = 696,
  kBufferCopyRawToHost = 840,
  kUploadsDestroy = 848,
  kUploadsTransferData = 856,
  kClientCreateUploads = 864,
  kUploadsRetrieveBuffer = 872,
  kUploadsSetBufferError = 904,
  kClientCreateUninitializedBuffer = 936,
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

  Uploads* StartUploads(size_t count) {
    const std::vector<ShapeSpec> shapes(count, {.dims = {kDims, 2}, .type = kS32});
    CreateUploadsArguments call = {.client = client_, .shapes = ListOf(shapes)};
    EXPECT_EQ(Call(kClientCreateUploads, call), "");
    return call.uploads;
  }

  Buffer* Retrieve(Uploads* uploads, int32_t index) {
    UploadQuery<Buffer*> call = {.uploads = uploads, .index = index};
    EXPECT_EQ(Call(kUploadsRetrieveBuffer, call), "");
    return buffers_.emplace_back(call.answer);
  }

  static std::string Transfer(Uploads* uploads, std::array<int32_t, 3> row, int64_t offset,
                              bool is_last) {
    UploadArguments call = {{}, uploads, 0, row.data(), offset, sizeof row, is_last};
    const std::string outcome = Call(kUploadsTransferData, call);
    return outcome.empty() ? Finish(call.done) : outcome;
  }

  static std::string OutcomeOf(Buffer* buffer) {
    Query<Buffer, Event*> ready = {{}, buffer};
    EXPECT_EQ(Call(kBufferReadyEvent, ready), "");
    return Finish(ready.answer);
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
  EXPECT_EQ(Call(kTopologyCreate, Action<Client>{{}, client_}),
            "12 Tenon does not implement PJRT_TopologyDescription_Create");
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
  Buffer* buffer = Upload(DeviceAt(0));
  Do(kBufferDelete, buffer);
  EXPECT_THAT(OutcomeOf(buffer), HasSubstr("deleted"));
}

TEST_F(Pjrt, RunsOnABufferThatIsFilledLater) {
  ASSERT_EQ(Compile(kSquare), "");
  Uploads* uploads = StartUploads(1);
  Buffer* squares = Execute(Retrieve(uploads, 0), nullptr);
  EXPECT_EQ(Transfer(uploads, {4, 5, 6}, 12, /*is_last=*/false), "");
  EXPECT_THAT(Transfer(uploads, {}, 16, /*is_last=*/true), HasSubstr("12 bytes at 16 of 24"));
  EXPECT_EQ(Transfer(uploads, {1, 2, 3}, 0, /*is_last=*/true), "");
  EXPECT_THAT(Transfer(uploads, {}, 0, /*is_last=*/true), HasSubstr("its last transfer"));
  Do(kUploadsDestroy, uploads);
  EXPECT_THAT(Download(squares), ElementsAre(1, 4, 9, 16, 25, 36));
}

TEST_F(Pjrt, AnUploadThatFailsOrIsAbandonedFailsItsBuffer) {
  Uploads* uploads = StartUploads(2);
  Buffer* failed = Retrieve(uploads, 0);
  Buffer* abandoned = Retrieve(uploads, 1);
  const FailUploadArguments failure = {{}, uploads, 0, 15, ListOf(std::string_view("bad disk"))};
  EXPECT_EQ(Call(kUploadsSetBufferError, FailUploadArguments(failure)), "");
  Do(kUploadsDestroy, uploads);
  EXPECT_EQ(OutcomeOf(failed), "15 bad disk");
  EXPECT_THAT(OutcomeOf(abandoned), HasSubstr("destroyed before"));
}

TEST_F(Pjrt, AnUninitializedBufferHasItsLayout) {
  const int64_t columns_first[] = {0, 1};
  const MemoryOrder order = {.axes = {columns_first, 2}};
  UninitializedArguments call = {{}, client_, {kDims, 2}, kS32, &order};
  ASSERT_EQ(Call(kClientCreateUninitializedBuffer, call), "");
  EXPECT_EQ(OutcomeOf(buffers_.emplace_back(call.buffer)), "");
  Query<Buffer, MemoryOrder> layout = {{}, call.buffer};
  ASSERT_EQ(Call(kBufferGetMemoryLayout, layout), "");
  EXPECT_THAT(std::vector(layout.answer.axes.items, layout.answer.axes.items + 2),
              ElementsAre(0, 1));
}

TEST_F(Pjrt, CopiesAPartOfABuffer) {
  std::array<int32_t, 2> part = {};
  RawToHostArguments call = {{}, Upload(DeviceAt(0)), part.data(), 12, sizeof part};
  ASSERT_EQ(Call(kBufferCopyRawToHost, call), "");
  EXPECT_EQ(Finish(call.done), "");
  EXPECT_THAT(part, ElementsAre(4, 5));
  call.offset = 20;
  EXPECT_THAT(Call(kBufferCopyRawToHost, call), HasSubstr("8 bytes at 20 of 24"));
}

TEST_F(Pjrt, GoesByTheNameOfTheCpuOnlyIfAsked) {
  NamedValue name = Named("platform_name", NamedValue::kString, 3);
  name.string = "cpu";
  CreateClientArguments other = {.options = {&name, 1}};
  ASSERT_EQ(Call(kClientCreate, other), "");
  for (const auto& [client, expected] : {std::pair(client_, "tenon"), {other.client, "cpu"}}) {
    Query<Client, Text> platform = {{}, client};
    ASSERT_EQ(Call(kClientPlatformName, platform), "");
    EXPECT_EQ(ViewOf(platform.answer), expected);
  }
  Do(kClientDestroy, other.client);
}

Error* Scale(ffi::Frame* frame) {
  const auto& factor = *static_cast<const ffi::Scalar*>(frame->attributes.values[0]);
  for (int i = 0; i < 6; ++i) {
    static_cast<int32_t*>(frame->results.arrays[0]->data)[i] =
        static_cast<int32_t*>(frame->operands.arrays[0]->data)[i] *
        *static_cast<const int16_t*>(factor.data);
  }
  return nullptr;
}

TEST_F(Pjrt, CallsAHandlerThatItsExtensionWasGiven) {
  const Extension* extension = static_cast<const Header*>(GetPjrtApi())->extensions;
  while (extension->kind != Extension::kFfi) extension = extension->next;
  ASSERT_EQ(extension->size, 48);
  const Function register_handler = reinterpret_cast<const Function*>(extension + 1)[2];
  ffi::RegisterHandlerArguments call = {sizeof call, ListOf(std::string_view("scale")), Scale,
                                        ListOf(std::string_view("Host"))};
  ASSERT_EQ(register_handler(&call), nullptr);
  ASSERT_EQ(Compile(R"(
    func.func @main(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
      %y = stablehlo.custom_call @scale(%x) {api_version = 4 : i32, backend_config = {by = -2 : i16}}
          : (tensor<2x3xi32>) -> tensor<2x3xi32>
      return %y : tensor<2x3xi32>
    })"),
            "");
  EXPECT_THAT(Download(Execute(Upload(DeviceAt(0)), nullptr)),
              ElementsAre(-2, -4, -6, -8, -10, -12));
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
