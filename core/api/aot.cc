#include <algorithm>
#include <deque>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "c_api/tenon_aot.h"
#include "core/api/dump_folder.h"
#include "core/api/request.h"
#include "core/plan/standalone.h"
#include "core/runtime/plugins/code_generation.h"

namespace tenon {
namespace {

struct AotFiles : TenonAotFiles {
  explicit AotFiles(StandaloneCode made) : TenonAotFiles{}, code(std::move(made)) {
    static_cast<TenonAotFiles&>(*this) = {sizeof(TenonAotFiles), code.header.c_str(),
                                          code.header.size(), code.library.data(),
                                          code.library.size()};
  }

  const StandaloneCode code;
};

absl::Status CheckName(absl::string_view name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, is_allowed)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the name \"", absl::Utf8SafeCEscape(name), "\" is not a C identifier");
}

// This comes before the request, which would ask for more devices instead.
absl::Status CheckOneDevice(const Program& program, const TenonCompileOptions& options) {
  const int64_t replicas = options.replica_count ? options.replica_count : program.replica_count;
  const int64_t partitions =
      options.partition_count ? options.partition_count : program.partition_count;
  const int64_t count =
      options.assignment != nullptr ? options.assignment->value.size() : replicas * partitions;
  if (count <= 1) return absl::OkStatus();
  return Unimplemented("the program needs ", count,
                       " devices, but ahead-of-time code is for one device");
}

class PortViews {
 public:
  void Add(const Port& port, int donor) {
    const Shape& shape = port.shape;
    Dims& layout = layouts_.emplace_back(shape.minor_to_major);
    for (auto axis = shape.rank() - std::ssize(layout); axis-- > 0;) layout.push_back(axis);
    const int alignment = std::max(1, ByteSize(ComponentType(shape.type)));
    views_.push_back({port.name.c_str(), TypeName(shape.type), shape.dims.data(), layout.data(),
                      shape.rank(), donor, static_cast<uint64_t>(shape.bytes()),
                      static_cast<uint64_t>(alignment)});
  }

  const TenonStandalonePort* data() const { return views_.data(); }

 private:
  std::deque<Dims> layouts_;  // Also of ports whose own is empty, for row-major.
  std::vector<TenonStandalonePort> views_;
};

absl::StatusOr<StandaloneCode> CompileStandalone(const Request& request, const char* name) {
  TENON_ASSIGN_OR_RETURN(const Plan plan, PlanFor(request));
  TENON_ASSIGN_OR_RETURN(const PlanTables tables, Tabulate(plan));
  const Signature& signature = request.program().signature;
  PortViews ports;
  for (const Port& port : signature.parameters) ports.Add(port, -1);
  for (size_t i = 0; i < signature.results.size(); ++i) {
    ports.Add(signature.results[i], plan.result_donors[i]);
  }
  const TenonStandaloneProgram program = {.struct_size = sizeof program,
                                          .name = name,
                                          .ports = ports.data(),
                                          .parameter_count = signature.parameters.size(),
                                          .result_count = signature.results.size(),
                                          .slots = tables.slots.data(),
                                          .slot_count = tables.slots.size(),
                                          .steps = tables.steps.data(),
                                          .operands = tables.operands.data(),
                                          .operand_count = tables.operands.size(),
                                          .constants = tables.constants.data(),
                                          .constant_bytes = tables.constants.size(),
                                          .arena_bytes = static_cast<uint64_t>(plan.arena_bytes)};
  return GenerateStandalone(request.devices[0]->backend(), program, plan.functions, request.target,
                            request.options.dump);
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_aot_compile(TenonClient* client, int32_t device,
                              const TenonComputation* computation,
                              const TenonCompileOptions* options, const char* name,
                              const TenonAotFiles** files) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(name);
    TENON_REQUIRE_POINTER(files);
    TENON_ASSIGN_OR_RETURN(const TenonCompileOptions given, ReadStruct(options));
    TENON_RETURN_IF_ERROR(CheckName(name));
    TENON_RETURN_IF_ERROR(FindStandaloneExtension(*client->backend).status());
    TENON_RETURN_IF_ERROR(CheckStandsAlone(computation->program));
    TENON_RETURN_IF_ERROR(CheckOneDevice(computation->program, given));
    TENON_ASSIGN_OR_RETURN(Request request, MakeRequest(client, device, *computation, given));
    request.options.calls = NoCallProviders();
    request.stands_alone = true;
    std::optional<DumpFolder> dump;
    if (!absl::NullSafeStringView(given.dump_folder).empty()) {
      dump.emplace(given.dump_folder).Watch(request);
    }
    TENON_ASSIGN_OR_RETURN(StandaloneCode code, CompileStandalone(request, name));
    request.options.end_phase("generate-code");
    if (dump) TENON_RETURN_IF_ERROR(dump->Finish());
    *files = new AotFiles(std::move(code));
    return absl::OkStatus();
  });
}

void tenon_aot_files_destroy(const TenonAotFiles* files) {
  delete static_cast<const AotFiles*>(files);
}
