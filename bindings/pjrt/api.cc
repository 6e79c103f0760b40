// The table of functions that `GetPjrtApi` returns, and the answers too short for a file.
#include <array>
#include <utility>

#include "buffer.h"
#include "client.h"
#include "entry_point.h"
#include "event.h"
#include "executable.h"
#include "execute.h"
#include "extensions.h"
#include "host_transfer.h"
#include "upload.h"

namespace tenon::pjrt {
namespace {

template <typename T>
List<T> One(const T& item) {
  return {&item, 1};
}

Text TextOf(std::string_view text) { return ListOf(text); }

Error* Succeed(void*) { return nullptr; }

template <typename Handle>
Text LabelOf(Handle& handle) {
  return ListOf(handle.label);
}

template <typename Handle>
Text FingerprintOf(Handle& handle) {
  return TextOf(handle.program->info().fingerprint);
}

void Wait(Event& event) { event.Wait(); }
void FindDevice(FindDeviceArguments& call) { call.device = &call.client->FindDevice(call.id); }
void FindLocalDevice(FindDeviceArguments& call) {
  call.device = &call.client->FindLocalDevice(call.id);
}
DeviceAttributes NoAttributes(Device&) {
  return {.release = [](void*) {}};
}

CountedList<NamedValue> CostsOf(Executable& executable) {
  return {executable.program->costs.size(), executable.program->costs.data()};
}

OutputDimensions OutputDimensionsOf(Executable& executable) {
  const PortList& results = executable.program->results;
  return {results.ranks.size(), results.dims.data(), results.ranks.data()};
}

OwnedBytes AssignmentOf(LoadedExecutable& executable) {
  return GiveAway(SerializeAssignment(executable.program->assignment()));
}

List<int64_t> DimensionsOf(Buffer& buffer) {
  return {buffer.shape().dims, static_cast<size_t>(buffer.shape().rank)};
}

void CopyToDevice(CopyArguments<Device>& call) {
  call.copy = CopyBuffer(*call.buffer, *call.destination->memories[0]);
}

void CopyToMemory(CopyArguments<Memory>& call) {
  call.copy = CopyBuffer(*call.buffer, *call.destination);
}

void WriteUpload(UploadArguments& call) {
  call.uploads->Write(call);
  call.done = FinishedEvent();
}

void FailUpload(FailUploadArguments& call) {
  call.uploads->Fail(call.index, static_cast<TenonCode>(call.code), ViewOf(call.message));
}

struct Slot {
  const char* name;
  Function function = nullptr;
};

// In the order of the ABI.
constexpr Slot kSlots[] = {
    {"Error_Destroy", Entry<Destroy<Error>>},
    {"Error_Message", Entry<[](Error& e) { return ListOf(e.message); }>},
    {"Error_GetCode", Entry<[](Error& e) { return e.code; }>},
    {"Plugin_Initialize", Succeed},
    {"Plugin_Attributes", Entry<GetPluginAttributes>},
    {"Event_Destroy", Entry<Destroy<Event>>},
    {"Event_IsReady", Entry<[](Event& e) { return e.IsReady(); }>},
    {"Event_Error", Entry<Wait>},
    {"Event_Await", Entry<Wait>},
    {"Event_OnReady", Entry<[](OnReadyArguments& c) { c.event->OnReady(c.callback, c.context); }>},
    {"Client_Create", Entry<CreateClient>},
    {"Client_Destroy", Entry<Destroy<Client>>},
    {"Client_PlatformName", Entry<[](Client& c) { return ListOf(c.platform); }>},
    {"Client_ProcessIndex", Entry<[](Client& c) { return c.process; }>},
    {"Client_PlatformVersion", Entry<[](Client& c) { return ListOf(c.version); }>},
    {"Client_Devices", Entry<[](Client& c) { return ListOf(c.devices); }>},
    {"Client_AddressableDevices", Entry<[](Client& c) { return ListOf(c.local_devices); }>},
    {"Client_LookupDevice", Entry<FindDevice>},
    {"Client_LookupAddressableDevice", Entry<FindLocalDevice>},
    {"Client_AddressableMemories", Entry<[](Client& c) { return ListOf(c.memories); }>},
    {"Client_Compile", Entry<CompileProgram>},
    {"Client_DefaultDeviceAssignment", Entry<AssignDevices>},
    {"Client_BufferFromHostBuffer", Entry<BufferFromHost>},
    {"DeviceDescription_Id", Entry<[](Device& d) { return d.id; }>},
    {"DeviceDescription_ProcessIndex", Entry<[](Device& d) { return d.process; }>},
    {"DeviceDescription_Attributes", Entry<[](Device&) { return CountedList<NamedValue>{}; }>},
    {"DeviceDescription_Kind", Entry<[](Device& d) { return ListOf(d.kind); }>},
    {"DeviceDescription_DebugString", Entry<LabelOf<Device>>},
    {"DeviceDescription_ToString", Entry<LabelOf<Device>>},
    {"Device_GetDescription", Entry<[](Device& d) { return &d; }>},
    {"Device_IsAddressable", Entry<[](Device& d) { return d.index >= 0; }>},
    {"Device_LocalHardwareId", Entry<[](Device& d) { return d.index; }>},
    {"Device_AddressableMemories", Entry<[](Device& d) { return ListOf(d.memories); }>},
    {"Device_DefaultMemory", Entry<[](Device& d) { return d.memories[0]; }>},
    {"Device_MemoryStats", Entry<GetMemoryStats>},
    {"Memory_Id", Entry<[](Memory& m) { return m.id; }>},
    {"Memory_Kind", Entry<[](Memory& m) { return ListOf(kMemoryKinds[m.kind]); }>},
    {"Memory_DebugString", Entry<LabelOf<Memory>>},
    {"Memory_ToString", Entry<LabelOf<Memory>>},
    {"Memory_AddressableByDevices", Entry<[](Memory& m) { return One(m.device); }>},
    {"Executable_Destroy", Entry<Destroy<Executable>>},
    {"Executable_Name", Entry<[](Executable& e) { return TextOf(e.program->signature().name); }>},
    {"Executable_NumReplicas",
     Entry<[](Executable& e) -> size_t { return e.program->options.replicas; }>},
    {"Executable_NumPartitions",
     Entry<[](Executable& e) -> size_t { return e.program->options.partitions; }>},
    {"Executable_NumOutputs", Entry<[](Executable& e) { return e.program->results.types.size(); }>},
    {"Executable_SizeOfGeneratedCodeInBytes",
     Entry<[](Executable& e) { return e.program->info().code_bytes; }>},
    {"Executable_GetCostAnalysis", Entry<CostsOf>},
    {"Executable_OutputMemoryKinds",
     Entry<[](Executable& e) { return e.program->results.MemoryKinds(); }>},
    {"Executable_OptimizedProgram", Entry<CopyProgramText>},
    {"Executable_Serialize", Entry<SerializeExecutable>},
    {"LoadedExecutable_Destroy", Entry<Destroy<LoadedExecutable>>},
    {"LoadedExecutable_GetExecutable",
     Entry<[](LoadedExecutable& e) { return new Executable{e.program}; }>},
    {"LoadedExecutable_AddressableDevices",
     Entry<[](LoadedExecutable& e) { return ListOf(e.program->placement.devices); }>},
    {"LoadedExecutable_Delete", Entry<[](LoadedExecutable& e) { e.is_deleted = true; }>},
    {"LoadedExecutable_IsDeleted", Entry<[](LoadedExecutable& e) { return e.is_deleted.load(); }>},
    {"LoadedExecutable_Execute", Entry<Execute>},
    {"Executable_DeserializeAndLoad", Entry<DeserializeExecutable>},
    {"LoadedExecutable_Fingerprint", Entry<FingerprintOf<LoadedExecutable>>},
    {"Buffer_Destroy", Entry<Destroy<Buffer>>},
    {"Buffer_ElementType", Entry<[](Buffer& b) { return ToPjrtType(b.shape().type); }>},
    {"Buffer_Dimensions", Entry<DimensionsOf>},
    {"Buffer_UnpaddedDimensions", Entry<DimensionsOf>},
    {"Buffer_DynamicDimensionIndices", Entry<[](Buffer&) { return List<size_t>{}; }>},
    {"Buffer_GetMemoryLayout", Entry<OrderOf>},
    {"Buffer_OnDeviceSizeInBytes",
     Entry<[](Buffer& b) { return tenon_buffer_size(b.handle.get()); }>},
    {"Buffer_Device", Entry<[](Buffer& b) { return b.memory->device; }>},
    {"Buffer_Memory", Entry<[](Buffer& b) { return b.memory; }>},
    {"Buffer_Delete", Entry<[](Buffer& b) { tenon_buffer_delete(b.handle.get()); }>},
    {"Buffer_IsDeleted",
     Entry<[](Buffer& b) { return tenon_buffer_is_deleted(b.handle.get()) != 0; }>},
    {"Buffer_CopyToDevice", Entry<CopyToDevice>},
    {"Buffer_ToHostBuffer", Entry<BufferToHost>},
    {"Buffer_IsOnCpu", Entry<[](Buffer& b) { return b.memory->device->has_host_memory; }>},
    {"Buffer_ReadyEvent", Entry<BufferReadyEvent>},
    {"Buffer_UnsafePointer", Entry<BufferAddress>},
    {"Buffer_IncreaseExternalReferenceCount", Entry<AddExternalReference>},
    {"Buffer_DecreaseExternalReferenceCount", Entry<DropExternalReference>},
    {"Buffer_OpaqueDeviceMemoryDataPointer", Entry<BufferAddress>},
    {"CopyToDeviceStream_Destroy", Entry<Destroy<Stream>>},
    {"CopyToDeviceStream_AddChunk", Entry<AddChunk>},
    {"CopyToDeviceStream_TotalBytes", Entry<[](Stream& s) { return s.inbox->size; }>},
    {"CopyToDeviceStream_GranuleSize", Entry<[](Stream&) { return int64_t{1}; }>},
    {"CopyToDeviceStream_CurrentBytes", Entry<BytesReceived>},
    {"TopologyDescription_Create"},
    {"TopologyDescription_Destroy"},
    {"TopologyDescription_PlatformName"},
    {"TopologyDescription_PlatformVersion"},
    {"TopologyDescription_GetDeviceDescriptions"},
    {"TopologyDescription_Serialize"},
    {"TopologyDescription_Attributes"},
    {"Compile"},
    {"Executable_OutputElementTypes",
     Entry<[](Executable& e) { return ListOf(e.program->results.types); }>},
    {"Executable_OutputDimensions", Entry<OutputDimensionsOf>},
    {"Buffer_CopyToMemory", Entry<CopyToMemory>},
    {"Client_CreateViewOfDeviceBuffer", Entry<ViewHostMemory>},
    {"Executable_Fingerprint", Entry<FingerprintOf<Executable>>},
    {"Client_TopologyDescription"},
    {"Executable_GetCompiledMemoryStats", Entry<GetCompiledSizes>},
    {"Memory_Kind_Id", Entry<[](Memory& m) { return m.kind; }>},
    {"ExecuteContext_Create", Entry<CreateContext>},
    {"ExecuteContext_Destroy", Entry<DestroyContext>},
    {"Buffer_CopyRawToHost", Entry<CopyRawToHost>},
    {"AsyncHostToDeviceTransferManager_Destroy", Entry<Destroy<Uploads>>},
    {"AsyncHostToDeviceTransferManager_TransferData", Entry<WriteUpload>},
    {"Client_CreateBuffersForAsyncHostToDevice",
     Entry<[](CreateUploadsArguments& c) { c.uploads = new Uploads(c); }>},
    {"AsyncHostToDeviceTransferManager_RetrieveBuffer",
     Entry<[](UploadQuery<Buffer*>& c) { c.answer = c.uploads->TakeBuffer(c.index); }>},
    {"AsyncHostToDeviceTransferManager_Device", Entry<[](Uploads& u) { return u.device(); }>},
    {"AsyncHostToDeviceTransferManager_BufferCount", Entry<[](Uploads& u) { return u.count(); }>},
    {"AsyncHostToDeviceTransferManager_BufferSize",
     Entry<[](UploadQuery<size_t>& c) { c.answer = c.uploads->SizeOf(c.index); }>},
    {"AsyncHostToDeviceTransferManager_SetBufferError", Entry<FailUpload>},
    {"AsyncHostToDeviceTransferManager_AddMetadata", Succeed},
    {"Client_DmaMap", Succeed},  // A hint: transfers take any memory.
    {"Client_DmaUnmap", Succeed},
    {"Client_CreateUninitializedBuffer", Entry<CreateUninitializedBuffer>},
    {"Client_UpdateGlobalProcessInfo", Succeed},  // A process that dies shows in its collectives.
    {"TopologyDescription_Deserialize"},
    {"Client_CreateAliasBuffer"},
    {"Client_FulfillAliasBuffer"},
    {"LoadedExecutable_GetDeviceAssignment", Entry<AssignmentOf>},
    {"Client_CreateErrorBuffer"},
    {"AsyncHostToDeviceTransferManager_TransferLiteral"},
    {"Buffer_CopyRawToHostFuture"},
    {"Device_PoisonExecution"},
    {"Device_CreateAsyncTrackingEvent"},
    {"AsyncTrackingEvent_Destroy"},
    {"Executable_GetCompileOptions",
     Entry<[](Executable& e) { return GiveAway(e.program->options_proto); }>},
    {"Buffer_DonateWithControlDependency"},
    {"Event_Create"},
    {"Event_Set"},
    {"Device_GetAttributes", Entry<NoAttributes>},
    {"Client_Load"},
    {"LoadedExecutable_AddressableDeviceLogicalIds",
     Entry<[](LoadedExecutable& e) { return ListOf(e.program->placement.positions); }>},
    {"Buffer_Bitcast"},
    {"Error_ForEachPayload", Succeed},
    {"TopologyDescription_Fingerprint"},
    {"Executable_ParameterMemoryKinds",
     Entry<[](Executable& e) { return e.program->parameters.MemoryKinds(); }>},
};

template <size_t kIndex>
Error* Refuse(void*) {
  return new Error(TENON_UNIMPLEMENTED,
                   std::string("Tenon does not implement PJRT_") + kSlots[kIndex].name);
}

struct Api {
  Header header;
  Header version_header;
  int32_t major;
  int32_t minor;
  std::array<Function, std::size(kSlots)> functions;
};

// Callers do not check for null, so every slot is filled.
Function FunctionOr(const Slot& slot, Function refusal) {
  return slot.function != nullptr ? slot.function : refusal;
}

template <size_t... kIndices>
Api MakeApi(std::index_sequence<kIndices...>) {
  return {.header = {sizeof(Api), FirstExtension()},
          .version_header = {offsetof(Api, functions) - offsetof(Api, version_header)},
          .major = kApiMajor,
          .minor = kApiMinor,
          .functions = {FunctionOr(kSlots[kIndices], Refuse<kIndices>)...}};
}

}  // namespace
}  // namespace tenon::pjrt

extern "C" TENON_EXPORT const void* GetPjrtApi() {
  using namespace tenon::pjrt;
  static const Api api = MakeApi(std::make_index_sequence<std::size(kSlots)>());
  return &api;
}
