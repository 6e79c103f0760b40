// Runs programs of one array on several replicas, through the C API.
#pragma once

#include "absl/strings/substitute.h"
#include "tests/api/client_fixture.h"

namespace tenon::replicas {

using Assignment = std::shared_ptr<TenonAssignment>;
using Ids = std::vector<int32_t>;

// `body` makes %y from %x. In it, !x and !y are their types.
inline std::string Program(const std::string& body, int size = 4, int result_size = 0) {
  return absl::Substitute(R"(
    !x = tensor<$1xf32>
    !y = tensor<$2xf32>
    func.func @main(%x: !x) -> !y {
      $0
      return %y : !y
    })",
                          body, size, result_size != 0 ? result_size : size);
}

// A collective of %x between replicas 0 and 1.
inline std::string Collective(const std::string& name, const std::string& reducer = "",
                              const std::string& attributes = "") {
  const std::string region = absl::Substitute(R"(({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.$0 %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
      }))",
                                              reducer);
  return absl::Substitute(
      R"(%y = "stablehlo.$0"(%x) $1 {$2 replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (!x) -> !y)",
      name, reducer.empty() ? "" : region, attributes);
}

inline Executable CompileFor(const Client& client, const Ids& devices, const std::string& text) {
  const TenonReadOptions read = {sizeof read, "test.mlir"};
  const Computation computation =
      Create(tenon_computation_destroy, tenon_computation_read, text.data(), text.size(), &read);
  const Assignment assignment = Create(tenon_assignment_destroy, tenon_assignment_create,
                                       static_cast<int32_t>(devices.size()), 1, devices.data());
  const TenonCompileOptions options = {
      .struct_size = sizeof options, .verify_passes = 1, .assignment = assignment.get()};
  return Create(tenon_executable_destroy, tenon_compile, client.get(), 0, computation.get(),
                &options);
}

struct Replica {
  Executable executable;
  int32_t place;
  Floats argument;
  const TenonExecuteOptions* options = nullptr;
};

inline std::vector<Buffer> Launch(const Client& client, const std::vector<Replica>& replicas,
                                  uint64_t run_id = 0) {
  const size_t count = replicas.size();
  std::vector<Buffer> owned;
  std::vector<TenonBuffer*> inputs(count), outputs(count);
  std::vector<TenonLaunch> launches(count);
  std::vector<const TenonLaunch*> pointers;
  for (size_t i = 0; i < count; ++i) {
    const auto& [executable, place, argument, options] = replicas[i];
    const int32_t id =
        tenon_assignment_devices(tenon_executable_assignment(executable.get()))[place];
    const auto size = static_cast<int64_t>(argument.size());
    const TenonShape shape = {TENON_TYPE_F32, 1, &size};
    owned.push_back(Create(tenon_buffer_destroy, tenon_buffer_from_host, client.get(),
                           id - tenon_device_global_id(client.get(), 0), &shape, argument.data(),
                           nullptr));
    inputs[i] = owned.back().get();
    launches[i] = {
        sizeof(TenonLaunch), executable.get(), place, &inputs[i], 1, options, &outputs[i], 1};
    pointers.push_back(&launches[i]);
  }
  Check(tenon_execute_together(pointers.data(), count, run_id));
  for (size_t i = 0; i < count; ++i) owned[i] = Buffer(outputs[i], tenon_buffer_destroy);
  return owned;
}

}  // namespace tenon::replicas
