// cuDNN's handle, and the way from a graph through the heuristics to a plan that runs.
#include <algorithm>

#include "cudnn/descriptors.h"

namespace cuda_standin::dnn {
namespace {

// As the heuristics rank them. A careless caller takes one of the first three.
const std::vector<Engine>& Engines() {
  static const auto* const engines = new std::vector<Engine>{
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
      {{CUDNN_NUMERICAL_NOTE_WINOGRAD}},
      {.can_plan = false},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, int64_t{1} << 40},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 4096},
      {},
      {{CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP}}};
  return *engines;
}

const Engine& EngineOf(const Descriptor& engine) {
  return Engines()[engine.Number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)];
}

const Descriptor& EngineOfPlan(const Descriptor& plan) {
  return plan.Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).Part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

template <typename Body>
cudnnStatus_t Call(const char* function, const Body& body) {
  return CallOfLibrary<cudnnStatus_t>(function, body);
}

Descriptor& Open(cudnnBackendDescriptor_t descriptor) {
  RequireValid(descriptor != nullptr, "null descriptor");
  return *static_cast<Descriptor*>(descriptor);
}

void RequireCurrent(cudnnHandle_t handle) {
  RequireValid(
      handle != nullptr && handle->context == CurrentContextOr(CUDNN_STATUS_NOT_INITIALIZED),
      "the handle is null or of another context");
}

void Finalize(Descriptor& descriptor) {
  RequireValid(!descriptor.is_final, "the descriptor is final already");
  RequireComplete(descriptor);
  switch (descriptor.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      Tensor{descriptor};
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      Convolution{descriptor};
      break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      RequireCurrent(
          std::bit_cast<cudnnHandle_t>(descriptor.Number(CUDNN_ATTR_OPERATIONGRAPH_HANDLE)));
      Recognize(descriptor);
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      RequireCurrent(
          std::bit_cast<cudnnHandle_t>(descriptor.Number(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)));
      RefuseUnless(EngineOf(EngineOfPlan(descriptor)).can_plan, CUDNN_STATUS_NOT_SUPPORTED, "");
      break;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      RequireValid(descriptor.numbers[CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS].size() ==
                       descriptor.numbers[CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS].size(),
                   "the ids and the pointers differ in number");
      break;
    default:
      break;
  }
  descriptor.is_final = true;
}

std::vector<Descriptor> Rank(const Descriptor& heuristics) {
  const Descriptor& graph = heuristics.Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  std::vector<Descriptor> configurations;
  for (int64_t i = 0; i < std::ssize(Engines()) && Recognize(graph); ++i) {
    const Descriptor engine = {CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                               true,
                               {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {i}}},
                               {{CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph}}}};
    configurations.push_back(
        {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}, {{CUDNN_ATTR_ENGINECFG_ENGINE, {engine}}}});
  }
  return configurations;
}

// Returns how many values the attribute has. A caller must have made the descriptors that it gets.
int64_t GetAttribute(const Descriptor& descriptor, Name name, cudnnBackendAttributeType_t type,
                     int64_t room, void* values) {
  const auto is = [&](cudnnBackendDescriptorType_t owner, Name its_name,
                      cudnnBackendAttributeType_t its_type) {
    return descriptor.type == owner && name == its_name && type == its_type;
  };
  const auto give = [&]<typename T>(const std::vector<T>& all) {
    for (int64_t i = 0; i < std::min(room, std::ssize(all)); ++i) {
      if constexpr (std::is_same_v<T, Descriptor>) {
        Descriptor& made = Open(static_cast<void**>(values)[i]);
        RequireValid(made.type == all[i].type && !made.is_final,
                     "a descriptor to be filled is not a new one of its kind");
        made = all[i];
      } else {
        static_cast<T*>(values)[i] = all[i];
      }
    }
    return room == 0 ? std::ssize(all) : std::min(room, std::ssize(all));
  };
  if (is(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_RESULTS,
         CUDNN_TYPE_BACKEND_DESCRIPTOR))
    return give(Rank(descriptor));
  if (is(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, CUDNN_ATTR_ENGINECFG_ENGINE,
         CUDNN_TYPE_BACKEND_DESCRIPTOR))
    return give(descriptor.parts.at(name));
  if (is(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
         CUDNN_TYPE_NUMERICAL_NOTE))
    return give(EngineOf(descriptor).notes);
  RequireValid(is(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                  CUDNN_TYPE_INT64),
               "the stand-in cannot get this attribute, or it has another type");
  return give(Numbers{EngineOf(EngineOfPlan(descriptor)).workspace_bytes});
}

std::map<int64_t, CUdeviceptr> AddressesOf(const Descriptor& pack, const Convolution& convolution) {
  const Numbers& ids = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  std::map<int64_t, CUdeviceptr> addresses;
  for (size_t i = 0; i < ids.size(); ++i)
    addresses[ids[i]] = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i];
  size_t count = 0;
  for (const std::optional<Tensor>& tensor : {{convolution.x},
                                              {convolution.w},
                                              {convolution.y},
                                              convolution.residual,
                                              convolution.bias}) {
    if (!tensor) continue;
    ++count;
    RequireValid(addresses[tensor->id] != 0, "a tensor has no pointer");
    RefuseUnless(addresses[tensor->id] % tensor->alignment == 0,
                 CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
                 "a pointer is less aligned than its tensor promised");
  }
  RequireValid(count == ids.size(), "an id is none of the graph's");
  return addresses;
}

}  // namespace
}  // namespace cuda_standin::dnn

using namespace cuda_standin;
using namespace cuda_standin::dnn;

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return "CUDNN_STATUS_SUCCESS";
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM) return "CUDNN_STATUS_BAD_PARAM";
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED
             ? "CUDNN_STATUS_NOT_SUPPORTED"
             : "CUDNN_STATUS_INTERNAL_ERROR";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return Call(__func__, [&] {
    RequireValid(handle != nullptr, "null pointer");
    *handle = new cudnnContext{CurrentContextOr(CUDNN_STATUS_NOT_INITIALIZED)};
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return Call(__func__, [&] { delete handle; });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return Call(__func__, [&] {
    RequireCurrent(handle);
    handle->stream = stream;
  });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  return Call(__func__, [&] {
    RequireValid(descriptor != nullptr, "null pointer");
    *descriptor = new Descriptor{type};
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return Call(__func__, [&] { delete &Open(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  return Call(__func__, [&] { SetAttribute(Open(descriptor), name, type, count, values); });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return Call(__func__, [&] { Finalize(Open(descriptor)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* values) {
  return Call(__func__, [&] {
    RefuseUnless(Open(descriptor).is_final, CUDNN_STATUS_NOT_INITIALIZED,
                 "the descriptor is not final");
    RequireValid(count != nullptr && room >= 0 && (values != nullptr || room == 0),
                 "no room for the values");
    *count = GetAttribute(Open(descriptor), name, type, room, values);
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return Call(__func__, [&] {
    RequireCurrent(handle);
    RequireValid(
        Open(plan).type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && Open(plan).is_final &&
            Open(pack).type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && Open(pack).is_final,
        "expected a plan and a variant pack that are final");
    const Engine& engine = EngineOf(EngineOfPlan(Open(plan)));
    const Convolution convolution =
        *Recognize(EngineOfPlan(Open(plan)).Part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
    const CUdeviceptr workspace = Open(pack).Number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    RequireValid(engine.workspace_bytes == 0 || (workspace != 0 && workspace % 128 == 0),
                 "the workspace is null or not aligned to 128 bytes");
    const auto work = [=, addresses = AddressesOf(Open(pack), convolution)] {
      Scribble(workspace, engine.workspace_bytes);
      Convolve(convolution, engine, addresses);
    };
    RefuseUnless(EnqueueKernel(handle->stream, "cudnnBackendExecute", work) == CUDA_SUCCESS,
                 CUDNN_STATUS_EXECUTION_FAILED, "the driver refused the launch");
  });
}
