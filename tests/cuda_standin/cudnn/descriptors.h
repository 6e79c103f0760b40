// What cuDNN's backend descriptors hold, and the graphs that the stand-in can run.
#pragma once

#include <cudnn_graph.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "library.h"
#include "numbers.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  CUcontext context;
  CUstream stream = nullptr;
};

namespace cuda_standin::dnn {

using Name = cudnnBackendAttributeName_t;
using Numbers = std::vector<int64_t>;

inline void RequireValid(bool condition, const char* message) {
  RefuseUnless(condition, CUDNN_STATUS_BAD_PARAM, message);
}

// A descriptor keeps a copy of each that it is given.
struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<Name, Numbers> numbers = {};  // A float is here as the bits of a double.
  std::map<Name, std::vector<Descriptor>> parts = {};

  int64_t Number(Name name) const { return numbers.at(name).at(0); }
  const Descriptor& Part(Name name) const { return parts.at(name).at(0); }
};

// Checks the attribute against the manual's list.
void SetAttribute(Descriptor& descriptor, Name name, cudnnBackendAttributeType_t type,
                  int64_t count, const void* values);
void RequireComplete(const Descriptor& descriptor);

struct Tensor {
  explicit Tensor(const Descriptor& tensor);

  int64_t id;
  cudaDataType type;
  Numbers sizes;
  Numbers strides;
  int64_t alignment;
  bool is_virtual;
};

// One of the three operations, and for the forward one what may follow it.
struct Convolution {
  // Throws if the shapes do not match.
  explicit Convolution(const Descriptor& operation);

  const Tensor& result() const;

  cudnnBackendDescriptorType_t kind;
  Tensor x, w, y;
  Numbers strides, dilations, padding;
  std::optional<Tensor> residual, bias;
  bool has_relu = false;
};

// Nothing if no engine knows the pattern.
std::optional<Convolution> Recognize(const Descriptor& graph);

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes = 0;
  bool can_plan = true;
};

// For deferred work. `addresses` are by the tensors' ids.
void Convolve(const Convolution& convolution, const Engine& engine,
              const std::map<int64_t, CUdeviceptr>& addresses);

}  // namespace cuda_standin::dnn
