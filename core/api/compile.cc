#include "core/api/compile.h"

#include "core/api/dump_folder.h"
#include "core/api/layout.h"
#include "core/api/refusal.h"
#include "core/api/request.h"
#include "core/runtime/plugins/code_generation.h"
#include "core/store/image_codec.h"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using Copies = Executable::Copies;

absl::StatusOr<Image> Compile(const Request& request) {
  TENON_ASSIGN_OR_RETURN(Plan plan, PlanFor(request));
  const Backend& backend = request.devices[0]->backend();
  // Listings take time, so they have a run of their own that is not counted.
  if (request.options.dump) {
    const auto listed = GenerateCode(backend, plan.functions, request.target, request.options.dump);
    if (!listed.ok()) return NameRefusedOps(request, listed.status());
  }
  absl::StatusOr<Image> image = Executable::Generate(std::move(plan), backend, request.target);
  request.options.end_phase("generate-code");
  if (!image.ok()) return NameRefusedOps(request, image.status());
  return image;
}

absl::StatusOr<Copies> CompileAndLoad(const Request& request) {
  TENON_ASSIGN_OR_RETURN(Image image, Compile(request));
  return Executable::Load(std::move(image), request.devices, request.target);
}

absl::StatusOr<Copies> CompileWithDump(Request request, std::string path) {
  DumpFolder folder(std::move(path));
  TENON_RETURN_IF_ERROR(folder.status());
  folder.Watch(request);
  TENON_ASSIGN_OR_RETURN(Copies copies, CompileAndLoad(request));
  request.options.end_phase("load");
  TENON_RETURN_IF_ERROR(folder.Finish());
  return copies;
}

// Nothing if the image is of no use here. Compiling will then succeed, or say why it cannot.
std::optional<Copies> LoadStored(Image image, const Request& request) {
  bool has_functions = true;
  ForEachStep(image.plan.steps, [&](const Step& step) {
    const auto* call = std::get_if<CallStep>(&step.action);
    has_functions &=
        call == nullptr || request.options.calls.find_function(call->call->target).ok();
  });
  if (!has_functions) return std::nullopt;
  absl::StatusOr<Copies> copies =
      Executable::Load(std::move(image), request.devices, request.target);
  return copies.ok() ? std::optional(*std::move(copies)) : std::nullopt;
}

// Takes the code from the saved image, or else from the disk, or else compiles.
absl::StatusOr<Copies> LoadOrCompile(const ImageCache& cache, const Request& request,
                                     const Fingerprint& key, absl::string_view saved_image,
                                     int32_t& origin) {
  const Program& program = request.program();
  if (auto image = store::DecodeImage(store::Decoder(saved_image), key, program); image.ok()) {
    origin = TENON_ORIGIN_SAVED;
    if (auto copies = LoadStored(*std::move(image), request)) return *std::move(copies);
  }
  if (std::optional<Image> image = cache.Find(key, program)) {
    origin = TENON_ORIGIN_DISK;
    if (auto copies = LoadStored(*std::move(image), request)) return *std::move(copies);
  }
  origin = TENON_ORIGIN_COMPILED;
  const Clock::time_point start = Clock::now();
  TENON_ASSIGN_OR_RETURN(Image image, Compile(request));
  cache.Keep(key, program, image, Clock::now() - start);
  return Executable::Load(std::move(image), request.devices, request.target);
}

// The client's own dump, if it has one, is written for each program that is not in memory.
absl::Status FindCopies(TenonClient& client, const Request& request, const std::string& dump,
                        absl::string_view saved_image, TenonExecutable& handle) {
  const auto compile = [&]() -> absl::StatusOr<CompilationCache::Compiled> {
    TENON_ASSIGN_OR_RETURN(Copies made,
                           !dump.empty() ? CompileWithDump(request, dump)
                                         : LoadOrCompile(client.images, request, handle.image_key,
                                                         saved_image, handle.info.origin));
    const auto copies = std::make_shared<const Copies>(std::move(made));
    const Executable& each = *copies->front();
    return CompilationCache::Compiled{copies, each.footprint() * std::ssize(*copies),
                                      each.plan().constant_bytes};
  };
  CompilationCache::Key key = {handle.image_key};
  for (const auto& device : request.devices) key.devices.push_back(device->index());
  TENON_ASSIGN_OR_RETURN(const auto found, client.cache.GetOrCompile(key, compile));
  handle.copies = std::static_pointer_cast<const Copies>(found.value);
  if (found.hit) handle.info.origin = TENON_ORIGIN_MEMORY;
  return absl::OkStatus();
}

store::Recipe RecipeOf(const Request& request, const TenonCompileOptions& options) {
  return {.release = tenon_version(),
          .plugin = request.devices[0]->backend().plugin().file.name,
          .device = request.target.name,
          .target = std::string(absl::NullSafeStringView(options.target)),
          .fast_math = request.options.fast_math,
          .verify_passes = request.options.verify_each_pass,
          .disabled_passes = std::string(absl::NullSafeStringView(options.disabled_passes)),
          .replica_count = request.assignment.replicas,
          .partition_count = request.assignment.partitions,
          .allow_tf32 = request.options.allow_tf32};
}

// A snapshot has no place for what a feed gives.
absl::Status AddRecorder(const Program& source, std::string folder, int64_t limit,
                         TenonExecutable& handle) {
  if (folder.empty() || limit == 0 || handle.feeds) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(Program program, WithLayout(source, LayoutOf(handle.signature->ports())));
  handle.recorder =
      std::make_shared<Recorder>(handle.recipe, std::move(program), std::move(folder), limit);
  return absl::OkStatus();
}

void FillInfo(TenonExecutable& handle) {
  const Executable& executable = handle.any();
  const Plan& plan = executable.plan();
  TenonExecutableInfo& info = handle.info;
  info.struct_size = sizeof info;
  info.fingerprint = handle.fingerprint.c_str();
  info.device = executable.device()->index();
  info.cache_hit = info.origin != TENON_ORIGIN_COMPILED;
  info.flops = plan.flops;
  info.bytes_accessed = plan.bytes_accessed;
  info.kernel_count = executable.kernel_count();
  info.code_bytes = executable.code_bytes();
  info.constant_bytes = plan.constant_bytes;
  info.temporary_bytes = plan.arena_bytes;
  for (const Port& port : handle.signature->parameters()) info.argument_bytes += port.shape.bytes();
  for (size_t i = 0; i < plan.result_donors.size(); ++i) {
    const int64_t bytes = handle.signature->results()[i].shape.bytes();
    info.result_bytes += bytes;
    if (plan.result_donors[i] >= 0) info.aliased_bytes += bytes;
  }
}

// Gives a handle that has its assignment and signature all the rest.
absl::Status Build(TenonClient& client, const Request& request, const TenonCompileOptions& options,
                   absl::string_view saved_image, TenonExecutable& handle) {
  handle.copy_at = request.copy_at;
  handle.split_answers = request.split_answers;
  handle.recipe = RecipeOf(request, options);
  handle.program_fingerprint = FingerprintOf(request.program());
  const Fingerprint fingerprint =
      FingerprintOf(handle.program_fingerprint, request.options, request.target);
  handle.fingerprint = fingerprint.ToHex();
  handle.image_key = client.images.KeyFor(fingerprint);

  std::string dump(absl::NullSafeStringView(options.dump_folder));
  if (!dump.empty() || request.options.explain) {
    TENON_ASSIGN_OR_RETURN(Copies copies,
                           dump.empty() ? CompileAndLoad(request) : CompileWithDump(request, dump));
    handle.copies = std::make_shared<const Copies>(std::move(copies));
  } else {
    if (const char* all = client.backend->options().Find("dump")) {
      dump = absl::StrCat(all, "/", DumpFolder::NameFor(request.source->name, handle.fingerprint));
    }
    TENON_RETURN_IF_ERROR(FindCopies(client, request, dump, saved_image, handle));
  }
  if (!handle.any().feeds().empty())
    handle.feeds = std::make_shared<std::vector<Feeds>>(request.assignment.replicas);
  handle.sources = std::make_shared<SourceMap>(handle.any().plan().labels, request.program());
  FillInfo(handle);
  return AddRecorder(*request.source, std::move(dump), client.snapshots_per_executable, handle);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TenonExecutable>> MakeExecutable(TenonClient* client, int32_t device,
                                                                const TenonComputation& computation,
                                                                const TenonCompileOptions& options,
                                                                absl::string_view saved_image,
                                                                Clock::time_point start) {
  TENON_ASSIGN_OR_RETURN(const Request request, MakeRequest(client, device, computation, options));
  auto handle =
      std::make_unique<TenonExecutable>(TenonAssignment(request.assignment), client->launcher);
  handle->signature = request.rewritten ? std::make_shared<SignatureView>(
                                              *request.rewritten, &request.source->signature)
                                        : computation.signature;
  TENON_RETURN_IF_ERROR(Build(*client, request, options, saved_image, *handle));
  handle->info.compile_seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return handle;
}

TenonCompileOptions OptionsOf(const store::Recipe& recipe) {
  return {.struct_size = sizeof(TenonCompileOptions),
          .fast_math = recipe.fast_math,
          .verify_passes = recipe.verify_passes,
          .disabled_passes = recipe.disabled_passes.c_str(),
          .replica_count = recipe.replica_count,
          .partition_count = recipe.partition_count,
          .allow_tf32 = recipe.allow_tf32};
}

}  // namespace tenon

using namespace tenon;

TenonError* tenon_compile(TenonClient* client, int32_t device, const TenonComputation* computation,
                          const TenonCompileOptions* options, TenonExecutable** executable) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(executable);
    TENON_ASSIGN_OR_RETURN(const TenonCompileOptions given, ReadStruct(options));
    TENON_ASSIGN_OR_RETURN(auto handle,
                           MakeExecutable(client, device, *computation, given, "", Clock::now()));
    *executable = handle.release();
    return absl::OkStatus();
  });
}

void tenon_executable_destroy(TenonExecutable* executable) { delete executable; }

const TenonAssignment* tenon_executable_assignment(const TenonExecutable* executable) {
  return executable != nullptr ? &executable->assignment : nullptr;
}

const TenonSignature* tenon_executable_signature(const TenonExecutable* executable) {
  return executable != nullptr ? executable->signature->view() : nullptr;
}

const TenonExecutableInfo* tenon_executable_info(const TenonExecutable* executable) {
  return executable != nullptr ? &executable->info : nullptr;
}
