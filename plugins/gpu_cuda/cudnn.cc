// Convolutions and their gradients, through cuDNN's graph API.
#include "gpu_cuda/library.h"

#if __has_include(<cudnn_graph.h>)

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

// clang-format off
#define TENON_DNN_FUNCTIONS(X) \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendExecute) \
  X(cudnnBackendFinalize) X(cudnnBackendGetAttribute) X(cudnnBackendSetAttribute) X(cudnnCreate) \
  X(cudnnDestroy) X(cudnnGetErrorString) X(cudnnGetVersion) X(cudnnSetStream)
// clang-format on

namespace tenon::plugin::cuda {
namespace {

using Numbers = std::vector<int64_t>;

constexpr uint64_t kWorkspaceLimit = 32 << 20;

TenonCode CodeOf(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return TENON_RESOURCE_EXHAUSTED;
  }
  // The statuses below BAD_PARAM tell of an installation that is incomplete or does not fit.
  const bool is_lacking = status < CUDNN_STATUS_BAD_PARAM ||
                          CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
  return is_lacking ? TENON_UNIMPLEMENTED : TENON_INTERNAL;
}

struct Dnn {
  void Check(cudnnStatus_t status, const char* action) const {
    if (status == CUDNN_STATUS_SUCCESS) return;
    throw Failure(CodeOf(status),
                  std::string("cuDNN cannot ") + action + ": " + cudnnGetErrorString(status));
  }

  TENON_DNN_FUNCTIONS(TENON_DECLARE_FUNCTION)
};

// Copies share one descriptor. It keeps those alive that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  Descriptor(const Dnn& dnn, cudnnBackendDescriptorType_t type) : dnn_(&dnn) {
    cudnnBackendDescriptor_t made = nullptr;
    dnn.Check(dnn.cudnnBackendCreateDescriptor(type, &made), "make a descriptor");
    handle_.reset(made, dnn.cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <typename T>
  Descriptor& Set(Name name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    return SetArray(name, type, std::ssize(values), static_cast<const void*>(values.data()));
  }
  template <typename T>
  Descriptor& Set(Name name, cudnnBackendAttributeType_t type, T value) {
    return SetArray(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& Set(Name name, const Numbers& values) { return Set(name, CUDNN_TYPE_INT64, values); }
  Descriptor& SetParts(Name name, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, HandlesOf(parts));
  }

  cudnnStatus_t TryToFinalize() { return dnn_->cudnnBackendFinalize(get()); }
  Descriptor Finalize() {
    dnn_->Check(TryToFinalize(), "describe a convolution");
    return *this;
  }

  // As many as there are, up to `most`.
  template <typename T>
  std::vector<T> Get(Name name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(GetArray(name, type, most, values.data()));
    return values;
  }
  std::vector<Descriptor> GetParts(Name name, cudnnBackendDescriptorType_t type,
                                   int64_t most) const {
    std::vector<Descriptor> parts;
    for (int64_t i = 0; i < most; ++i) parts.emplace_back(*dnn_, type).parts_ = {*this};
    const int64_t count = GetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                   static_cast<void*>(HandlesOf(parts).data()));
    parts.erase(parts.begin() + count, parts.end());
    return parts;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> HandlesOf(const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles(parts.size());
    std::ranges::transform(parts, handles.begin(), &Descriptor::get);
    return handles;
  }

  Descriptor& SetArray(Name name, cudnnBackendAttributeType_t type, int64_t count,
                       const void* values) {
    dnn_->Check(dnn_->cudnnBackendSetAttribute(get(), name, type, count, values),
                "set an attribute");
    return *this;
  }

  int64_t GetArray(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const {
    int64_t count = 0;
    dnn_->Check(dnn_->cudnnBackendGetAttribute(get(), name, type, most, &count, values),
                "get an attribute");
    return std::min(count, most);
  }

  const Dnn* dnn_;
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

// The strides of an array of these sizes in one of the two layouts that cuDNN's kernels have.
Numbers PackedStrides(const Numbers& sizes, bool has_features_last) {
  Numbers strides(sizes.size());
  int64_t stride = 1;
  const auto place = [&](size_t axis) {
    strides[axis] = std::exchange(stride, stride * sizes[axis]);
  };
  if (has_features_last) place(1);
  for (size_t axis = sizes.size(); axis-- > 2;) place(axis);
  if (!has_features_last) place(1);
  place(0);
  return strides;
}

// A claim's convolution as cuDNN has it, with at least two spatial axes and padding at both ends.
// Throws a Failure if there is no such form.
struct Geometry {
  explicit Geometry(const TenonConvolution& given) {
    const auto sizes_of = [&](const TenonClaimArray& array) {
      return Numbers(array.sizes, array.sizes + 2 + given.spatial_rank);
    };
    const auto lies_so = [&](const TenonClaimArray& array) {
      const Numbers packed = PackedStrides(sizes_of(array), has_features_last);
      for (size_t axis = 0; axis < packed.size(); ++axis) {
        if (array.sizes[axis] > 1 && array.strides[axis] != packed[axis]) return false;
      }
      return true;
    };
    const std::array arrays = {given.image, given.filter, given.output};
    if (!std::ranges::all_of(arrays, lies_so)) has_features_last = false;
    DeclineUnless(std::ranges::all_of(arrays, lies_so),
                  "cuDNN wants the features of all arrays first or last");
    std::ranges::transform(arrays, sizes.begin(), sizes_of);
    for (int64_t i = 0; i < given.spatial_rank; ++i)
      AddAxis(given.strides[i], given.dilations[i], given.padding[i]);
    if (given.spatial_rank > 1) return;
    for (Numbers& each : sizes) each.push_back(1);
    AddAxis(1, 1, 0);
  }

  // Any padding at the far end will do that gives the output its size. More kernels take equal
  // ends.
  void AddAxis(int64_t stride, int64_t dilation, int64_t low) {
    const size_t axis = 2 + strides.size();
    const auto& [image, filter, output] = sizes;
    const int64_t least =
        (output[axis] - 1) * stride + (filter[axis] - 1) * dilation + 1 - image[axis] - low;
    DeclineUnless(least + stride > 0, "the convolution leaves out the end of its image");
    strides.push_back(stride);
    dilations.push_back(dilation);
    lows.push_back(low);
    highs.push_back(low >= least && low < least + stride ? low : std::max<int64_t>(least, 0));
  }

  bool has_features_last = true;
  std::array<Numbers, 3> sizes;  // Of the image, the filter and the output.
  Numbers strides;
  Numbers dilations;
  Numbers lows;
  Numbers highs;
};

cudnnDataType_t DataTypeOf(int32_t type) {
  if (type == TENON_TYPE_F16) return CUDNN_DATA_HALF;
  if (type == TENON_TYPE_BF16) return CUDNN_DATA_BFLOAT16;
  return type == TENON_TYPE_F32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

// How cuDNN names the parts of one of the three ops.
struct OpNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name alpha, beta, convolution;
  std::array<Descriptor::Name, 3> arrays;  // The claim's two operands and its result.
  std::array<int, 3> roles;                // Their positions in Geometry::sizes.
};

OpNames NamesOf(int32_t op) {
#define TENON_NAME(kind, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##part
#define TENON_NAMES(kind, first, second, result)                                  \
  TENON_NAME(kind, ALPHA), TENON_NAME(kind, BETA), TENON_NAME(kind, CONV_DESC), { \
    TENON_NAME(kind, first), TENON_NAME(kind, second), TENON_NAME(kind, result)   \
  }
  if (op == TENON_CLAIM_IMAGE_GRADIENT) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            TENON_NAMES(BWD_DATA, DY, W, DX),
            {2, 1, 0}};
  }
  if (op == TENON_CLAIM_FILTER_GRADIENT) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            TENON_NAMES(BWD_FILTER, X, DY, DW),
            {0, 2, 1}};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          TENON_NAMES(FORWARD, X, W, Y),
          {0, 1, 2}};
#undef TENON_NAMES
#undef TENON_NAME
}

// The operations of one claim. An array's id is its position among the claim's, counting from 1.
class OperationList {
 public:
  OperationList(const Dnn& dnn, const TenonClaim& claim)
      : dnn_(dnn),
        claim_(claim),
        geometry_(claim.convolution),
        names_(NamesOf(claim.op)),
        sum_type_(claim.type == TENON_TYPE_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
        result_id_(3 + Has(claim, TENON_CLAIM_BIAS) + Has(claim, TENON_CLAIM_RESIDUAL)),
        steps_left_(result_id_ - 2 + Has(claim, TENON_CLAIM_RELU)) {}

  // The fast engines know an epilogue only in this order.
  std::vector<Descriptor> Build() {
    std::vector operations = {Convolve()};
    if (Has(claim_, TENON_CLAIM_RESIDUAL)) {
      operations.push_back(
          Pointwise(CUDNN_POINTWISE_ADD, Array(result_id_ - 1, claim_.result_type, SizesOf(2))));
    }
    if (Has(claim_, TENON_CLAIM_BIAS)) {
      Numbers sizes(SizesOf(2).size(), 1);
      sizes[1] = SizesOf(2)[1];
      operations.push_back(Pointwise(CUDNN_POINTWISE_ADD, Array(3, claim_.result_type, sizes)));
    }
    if (Has(claim_, TENON_CLAIM_RELU))
      operations.push_back(Pointwise(CUDNN_POINTWISE_RELU_FWD, std::nullopt));
    return operations;
  }

 private:
  const Numbers& SizesOf(int array) const { return geometry_.sizes[names_.roles[array]]; }

  Descriptor Tensor(int64_t id, cudnnDataType_t type, const Numbers& sizes, bool is_virtual) const {
    return Descriptor(dnn_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .Set(CUDNN_ATTR_TENSOR_STRIDES, PackedStrides(sizes, geometry_.has_features_last))
        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kBindingAlignment})
        .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .Finalize();
  }

  Descriptor Array(int64_t id, int32_t type, const Numbers& sizes) const {
    return Tensor(id, DataTypeOf(type), sizes, false);
  }

  // Only the last operation's result is in memory.
  const Descriptor& NextResult() {
    --steps_left_;
    return last_.emplace(steps_left_ == 0
                             ? Array(result_id_, claim_.result_type, SizesOf(2))
                             : Tensor(result_id_ + steps_left_, sum_type_, SizesOf(2), true));
  }

  Descriptor Convolve() {
    const Descriptor convolution =
        Descriptor(dnn_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sum_type_)
            .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(geometry_.strides)})
            .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, geometry_.lows)
            .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, geometry_.highs)
            .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, geometry_.dilations)
            .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, geometry_.strides)
            .Finalize();
    Descriptor operation(dnn_, names_.operation);
    operation.SetParts(names_.convolution, {convolution})
        .SetParts(names_.arrays[0], {Array(1, claim_.type, SizesOf(0))})
        .SetParts(names_.arrays[1], {Array(2, claim_.type, SizesOf(1))})
        .SetParts(names_.arrays[2], {NextResult()});
    if (sum_type_ == CUDNN_DATA_DOUBLE) {
      operation.Set(names_.alpha, CUDNN_TYPE_DOUBLE, 1.0).Set(names_.beta, CUDNN_TYPE_DOUBLE, 0.0);
    } else {
      operation.Set(names_.alpha, CUDNN_TYPE_FLOAT, 1.0F).Set(names_.beta, CUDNN_TYPE_FLOAT, 0.0F);
    }
    return operation.Finalize();
  }

  Descriptor Pointwise(cudnnPointwiseMode_t mode, const std::optional<Descriptor>& term) {
    Descriptor function(dnn_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, sum_type_);
    // These names are deprecated, but without them a ReLU is told to lose NaNs.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      function.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                   CUDNN_PROPAGATE_NAN);
    }
#pragma GCC diagnostic pop
    function.Finalize();
    Descriptor operation(dnn_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.SetParts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function});
    operation.SetParts(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {*last_});
    if (term) operation.SetParts(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*term});
    return operation.SetParts(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {NextResult()}).Finalize();
  }

  const Dnn& dnn_;
  const TenonClaim& claim_;
  const Geometry geometry_;
  const OpNames names_;
  const cudnnDataType_t sum_type_;
  const int64_t result_id_;
  int64_t steps_left_;
  std::optional<Descriptor> last_;
};

// Whether the engine keeps Tenon's promises about results.
bool Suits(const Descriptor& configuration, const TenonClaim& claim) {
  const Descriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::vector notes = engine.Get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  // For f32, tensor cores mean TF32.
  if (claim.type != TENON_TYPE_F32 || Has(claim, TENON_CLAIM_TF32)) {
    std::erase(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  }
  std::erase(notes, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);
  // Every other note tells of a method that is less accurate, or differs from run to run.
  return notes.empty();
}

class Convolution final : public Routine {
 public:
  Convolution(const Dnn& dnn, cudnnHandle_t handle, const Descriptor& plan)
      : dnn_(dnn),
        handle_(handle),
        plan_(plan),
        workspace_bytes_(
            plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)
                .at(0)) {}

  uint64_t workspace_bytes() const override { return workspace_bytes_; }

  void Launch(std::span<const CUdeviceptr> arrays, CUdeviceptr workspace,
              CUstream stream) override {
    Numbers ids(arrays.size());
    std::iota(ids.begin(), ids.end(), 1);
    const Descriptor pack =
        Descriptor(dnn_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 std::vector(arrays.begin(), arrays.end()))
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
            .Finalize();
    dnn_.Check(dnn_.cudnnSetStream(handle_, stream), "choose a stream");
    dnn_.Check(dnn_.cudnnBackendExecute(handle_, plan_.get(), pack.get()), "convolve");
  }

 private:
  const Dnn& dnn_;
  cudnnHandle_t handle_;
  const Descriptor plan_;
  const uint64_t workspace_bytes_;
};

class DnnSession final : public Session {
 public:
  explicit DnnSession(const Dnn& dnn) : dnn_(dnn) { dnn.Check(dnn.cudnnCreate(&handle_), "start"); }
  ~DnnSession() override { dnn_.cudnnDestroy(handle_); }

  // Takes the first engine that the heuristics rank, suits and fits. Nothing is timed, so that
  // each process gets the same bits.
  std::unique_ptr<Routine> Prepare(const TenonClaim& claim, uint64_t workspace_limit) override {
    constexpr int64_t kMostEngines = 16;
    const Descriptor graph =
        Descriptor(dnn_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_)
            .SetParts(CUDNN_ATTR_OPERATIONGRAPH_OPS, OperationList(dnn_, claim).Build())
            .Finalize();
    const Descriptor heuristics =
        Descriptor(dnn_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .SetParts(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
            .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
            .Finalize();
    // Some engines pad or transpose an array into their workspace, and serve if no other does.
    const ProductBytes bytes = BytesOfProduct(claim);
    std::unique_ptr<Routine> spacious;
    for (const Descriptor& configuration : heuristics.GetParts(
             CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines)) {
      if (!Suits(configuration, claim)) continue;
      Descriptor plan(dnn_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
          .SetParts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
      // The heuristics may name engines that turn out not to serve.
      const cudnnStatus_t status = plan.TryToFinalize();
      if (CodeOf(status) == TENON_RESOURCE_EXHAUSTED) dnn_.Check(status, "make a plan");
      if (status != CUDNN_STATUS_SUCCESS) continue;
      auto routine = std::make_unique<Convolution>(dnn_, handle_, plan);
      if (routine->workspace_bytes() <= workspace_limit) return routine;
      if (!spacious && routine->workspace_bytes() <= 2 * (bytes.operand + bytes.result))
        spacious = std::move(routine);
    }
    DeclineUnless(spacious != nullptr, "cuDNN has no engine for the convolution");
    return spacious;
  }

 private:
  const Dnn& dnn_;
  cudnnHandle_t handle_ = nullptr;
};

class Cudnn final : public Library {
 public:
  using Library::Library;

  // A depthwise convolution is bound by memory, and gains more from fusion.
  bool IsWorthOffering(const TenonClaim& claim) const override {
    const auto results = static_cast<double>(claim.batch * claim.rows * claim.columns);
    return results * static_cast<double>(claim.depth) >= 1 << 23 &&
           (claim.batch == 1 || claim.columns >= 8);
  }

  uint64_t Admit(int capability, const TenonClaim& claim,
                 TenonClaimTerms& /*terms*/) const override {
    DeclineUnless(claim.type != TENON_TYPE_BF16 || capability >= kAmpere,
                  "the GPU has no bf16 products");
    DeclineUnless(
        Has(claim, TENON_CLAIM_BIAS) || !Has(claim, TENON_CLAIM_RESIDUAL | TENON_CLAIM_RELU),
        "cuDNN's fast engines have an epilogue only with a bias");
    const Geometry geometry(claim.convolution);
    return kWorkspaceLimit;
  }

  std::unique_ptr<Session> NewSession(const Context& /*context*/) const override {
    return std::make_unique<DnnSession>(functions_);
  }

 private:
  int64_t BindFunctions(void* library) override {
    TENON_DNN_FUNCTIONS(TENON_BIND_MEMBER)
    return static_cast<int64_t>(functions_.cudnnGetVersion());
  }

  Dnn functions_;
};

}  // namespace

std::unique_ptr<Library> NewCudnn(const TenonHost& host, const std::optional<Driver>& driver) {
  const Library::Facts facts = {.name = "cuDNN",
                                .option = "cudnn",
                                .package = "nvidia-cudnn-cu13 (or -cu12)",
                                .work = "large convolutions",
                                .releases = {{12000, "cudnn", "libcudnn.so.9"}},
                                .ops = 1 << TENON_CLAIM_CONVOLUTION |
                                       1 << TENON_CLAIM_IMAGE_GRADIENT |
                                       1 << TENON_CLAIM_FILTER_GRADIENT,
                                .can_be_captured = true};
  return std::make_unique<Cudnn>(facts, host, driver);
}

}  // namespace tenon::plugin::cuda

#else

std::unique_ptr<tenon::plugin::cuda::Library> tenon::plugin::cuda::NewCudnn(
    const TenonHost& /*host*/, const std::optional<Driver>& /*driver*/) {
  return nullptr;
}

#endif
