#include "session.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "argument_shapes.h"
#include "failure.h"
#include "files.h"

namespace tenon::tools {
namespace {

template <typename Handle, typename Function>
Owned<Handle> CreateWithClientOptions(Function function, const Flags& flags,
                                      std::vector<TenonOption> list = {}) {
  if (!flags.plugin.empty()) list.push_back({"plugin", flags.plugin.c_str()});
  if (!flags.threads.empty()) list.push_back({"threads", flags.threads.c_str()});
  if (!flags.target.empty()) list.push_back({"absent_target", flags.target.c_str()});
  const TenonClientOptions options = {sizeof options, list.data(), list.size()};
  return Create<Handle>(function, &options);
}

Owned<TenonComputation> Parse(const std::string& source, const TenonReadOptions* options) {
  return Create<TenonComputation>(tenon_computation_read, source.data(), source.size(), options);
}

void Save(const TenonExecutable& executable, const TenonComputation& computation,
          const std::string& path) {
  std::string bytes;
  const auto append = [](void* context, const void* piece, size_t size) -> TenonError* {
    static_cast<std::string*>(context)->append(static_cast<const char*>(piece), size);
    return nullptr;
  };
  Check(tenon_executable_save(&executable, &computation, append, &bytes));
  WriteFileAtomically(path, {bytes});
}

TenonCompileOptions SavedOptions(const TenonClient& client, const TenonComputation& computation) {
  TenonCompileOptions options = {sizeof options};
  Check(tenon_computation_saved_options(&computation, &client, &options));
  return options;
}

std::string DisabledPasses(const Flags& flags, const TenonCompileOptions& saved) {
  std::vector<std::string> names = flags.disabled_passes;
  if (saved.disabled_passes != nullptr) names.emplace_back(saved.disabled_passes);
  return absl::StrJoin(names, ",");
}

}  // namespace

Owned<TenonPluginList> ListPlugins(const Flags& flags) {
  return CreateWithClientOptions<TenonPluginList>(tenon_plugin_list_create, flags);
}

Owned<TenonClient> OpenClient(const Flags& flags, std::vector<TenonOption> more) {
  return CreateWithClientOptions<TenonClient>(tenon_client_create, flags, std::move(more));
}

Owned<TenonComputation> ParseProgram(const std::string& source, const Flags& flags) {
  std::string complaint;
  // Null if the program is shape-polymorphic and lacks a shape.
  const auto read = [&](const ArgumentShapes& shapes) -> Owned<TenonComputation> {
    const TenonReadOptions options = {sizeof options, flags.program.c_str(), flags.entry.c_str(),
                                      shapes.list().data(), shapes.list().size()};
    try {
      return Parse(source, &options);
    } catch (const Error& error) {
      if (error.code() != TENON_FAILED_PRECONDITION) throw;
      complaint = error.what();
      return nullptr;
    }
  };
  if (auto computation = read({flags.shapes, {}})) return computation;
  if (auto computation = read({flags.shapes, flags.arguments})) return computation;
  Fail(complaint, ", as in --shape 0=8x3");
}

Owned<TenonComputation> ReadComputation(const Flags& flags) {
  return ParseProgram(ReadFile(flags.program), flags);
}

CompileOptions::CompileOptions(const Flags& flags, const TenonClient& client,
                               const TenonComputation& computation)
    : saved_(SavedOptions(client, computation)),
      disabled_passes_(DisabledPasses(flags, saved_)),
      layout_(flags.column_major ? Create<TenonLayout>(tenon_layout_create,
                                                       tenon_computation_signature(&computation),
                                                       TENON_LAYOUT_COLUMN_MAJOR, nullptr, 0)
                                 : nullptr),
      options_{.struct_size = sizeof options_,
               .fast_math = flags.fast_math || saved_.fast_math != 0,
               .verify_passes = flags.verify_passes || saved_.verify_passes != 0,
               .target = flags.target.empty() ? saved_.target : flags.target.c_str(),
               .dump_folder = flags.dump.c_str(),
               .disabled_passes = disabled_passes_.c_str(),
               .layout = layout_.get(),
               .explain = flags.explain,
               .allow_tf32 = flags.allow_tf32 || saved_.allow_tf32 != 0} {}

Owned<TenonExecutable> Session::Compile(const TenonComputation& computation) const {
  return Create<TenonExecutable>(tenon_compile, client_.get(), flags_.device, &computation,
                                 CompileOptions(flags_, *client_, computation).get());
}

Owned<TenonExecutable> Session::Load(const std::string& bytes) const {
  if (!flags_.entry.empty() || !flags_.shapes.empty() || !flags_.target.empty() ||
      !flags_.disabled_passes.empty() || flags_.fast_math || flags_.verify_passes ||
      flags_.column_major || flags_.allow_tf32) {
    Fail(flags_.program,
         " is a saved executable, which has its own entry, shapes, target, layouts and "
         "compiler options");
  }
  const TenonLoadOptions options = {.struct_size = sizeof options,
                                    .source_name = flags_.program.c_str(),
                                    .ignore_code = flags_.recompile,
                                    .dump_folder = flags_.dump.c_str()};
  return Create<TenonExecutable>(tenon_executable_load, client_.get(), flags_.device, bytes.data(),
                                 bytes.size(), &options);
}

Owned<TenonExecutable> Session::CompileOrLoad(std::string bytes,
                                              const std::string& save_path) const {
  const bool is_saved = tenon_is_saved_executable(bytes.data(), bytes.size()) != 0;
  Owned<TenonExecutable> executable = is_saved ? Load(bytes) : nullptr;
  if (is_saved && save_path.empty()) return executable;
  const Owned<TenonComputation> computation = ParseProgram(std::exchange(bytes, {}), flags_);
  if (!is_saved) executable = Compile(*computation);
  if (!save_path.empty()) Save(*executable, *computation, save_path);
  return executable;
}

Owned<TenonBuffer> Session::Upload(const HostArray& array, const int64_t* minor_to_major) const {
  TenonShape shape = array.shape();
  shape.minor_to_major = minor_to_major;
  return Create<TenonBuffer>(tenon_buffer_from_host, client_.get(), flags_.device, &shape,
                             array.bytes.data(), array.ByteStrides().data());
}

HostArray Session::Convert(const HostArray& array, int32_t type) const {
  TenonShape converted = array.shape();
  converted.type = type;
  const auto computation = Parse(absl::Substitute(R"(func.func @main(%x: $0) -> $1 {
                                                       %y = stablehlo.convert %x : ($0) -> $1
                                                       return %y : $1
                                                     })",
                                                  ToString(array.shape()), ToString(converted)),
                                 nullptr);
  const auto executable = Create<TenonExecutable>(tenon_compile, client_.get(), flags_.device,
                                                  computation.get(), nullptr);
  Buffers arguments;
  arguments.push_back(Upload(array));
  return Download(*Execute(*executable, arguments).front());
}

Buffers Execute(const TenonExecutable& executable, const Buffers& arguments,
                const TenonExecuteOptions* options) {
  std::vector<TenonBuffer*> inputs;
  inputs.reserve(arguments.size());
  for (const Owned<TenonBuffer>& argument : arguments) inputs.push_back(argument.get());
  std::vector<TenonBuffer*> outputs(tenon_executable_signature(&executable)->result_count);
  const auto done = Create<TenonEvent>(tenon_execute, &executable, inputs.data(), inputs.size(),
                                       options, outputs.data(), outputs.size());
  Buffers results(outputs.begin(), outputs.end());
  Check(tenon_event_wait(done.get()));
  return results;
}

HostArray Download(const TenonBuffer& buffer) {
  HostArray array = HostArray::Zeros(*tenon_buffer_shape(&buffer));
  Check(tenon_buffer_to_host(&buffer, array.bytes.data(), nullptr, nullptr));
  return array;
}

}  // namespace tenon::tools
