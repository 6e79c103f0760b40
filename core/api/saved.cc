// Saving executables, loading them, and printing their programs.
#include "c_api/tenon_report.h"
#include "core/api/compile.h"
#include "core/api/layout.h"
#include "core/api/request.h"
#include "core/ir/printer.h"
#include "core/store/image_codec.h"

namespace tenon {
namespace {

constexpr int64_t kMostPrintedElements = 64;

struct Programs {
  Program whole;
  Program per_device;
};

// Makes again what the executable was compiled from.
absl::StatusOr<Programs> ProgramsOf(const TenonExecutable& handle, const Program& source) {
  TENON_RETURN_IF_ERROR(handle.launcher->cluster().backend().owning_process().Check());
  absl::Status mismatch = InvalidArgument("the executable was not compiled from this computation");
  const absl::StatusOr<Program> program = WithLayout(source, LayoutOf(handle.signature->ports()));
  if (!program.ok()) return mismatch;
  TENON_ASSIGN_OR_RETURN(
      const std::optional<Program> rewritten,
      ForDevices(*program, handle.assignment.value, Repeating(handle.split_answers)));
  Programs programs = {*program, rewritten.value_or(*program)};
  if (FingerprintOf(programs.per_device) != handle.program_fingerprint) return mismatch;
  return programs;
}

absl::StatusOr<store::Encoder> Encode(const TenonExecutable& handle, const Program& source) {
  TENON_ASSIGN_OR_RETURN(const Programs programs, ProgramsOf(handle, source));
  TENON_ASSIGN_OR_RETURN(const Image image, handle.any().ToImage());
  return store::EncodeExecutable(handle.recipe, programs.whole,
                                 store::EncodeImage(image, handle.image_key, programs.per_device));
}

absl::StatusOr<std::unique_ptr<TenonExecutable>> Load(TenonClient* client, int32_t device,
                                                      absl::string_view file,
                                                      const TenonLoadOptions& given) {
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<store::SavedExecutable> saved = store::DecodeExecutable(file);
  if (!saved.ok()) {
    return Annotate(given.source_name != nullptr ? given.source_name : "executable",
                    saved.status());
  }
  const TenonComputation computation(std::move(saved->program));
  const absl::string_view image = given.ignore_code != 0 ? "" : saved->image;
  TenonCompileOptions options = OptionsOf(saved->recipe);
  options.assignment = given.assignment;
  options.dump_folder = given.dump_folder;
  if (!saved->recipe.target.empty() && saved->recipe.plugin == client->plugin.name) {
    TenonCompileOptions as_saved = options;
    as_saved.target = saved->recipe.target.c_str();
    auto handle = MakeExecutable(client, device, computation, as_saved, image, start);
    if (handle.ok() && (*handle)->any().load_status().ok()) return handle;
  }
  return MakeExecutable(client, device, computation, options, image, start);
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_executable_save(const TenonExecutable* executable,
                                  const TenonComputation* computation, TenonWriteCallback write,
                                  void* context) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(executable);
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(write);
    TENON_ASSIGN_OR_RETURN(store::Encoder encoder, Encode(*executable, computation->program));
    for (const absl::string_view piece : encoder.Seal(store::FileKind::kExecutable)) {
      TENON_RETURN_IF_ERROR(ToStatus(write(context, piece.data(), piece.size())));
    }
    return absl::OkStatus();
  });
}

TenonError* tenon_executable_print(const TenonExecutable* executable,
                                   const TenonComputation* computation, TenonWriteCallback write,
                                   void* context) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(executable);
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(write);
    TENON_ASSIGN_OR_RETURN(const Programs programs, ProgramsOf(*executable, computation->program));
    const std::string text =
        Print(programs.per_device, {.max_constant_elements = kMostPrintedElements});
    return ToStatus(write(context, text.data(), text.size()));
  });
}

int32_t tenon_is_saved_executable(const void* bytes, size_t size) {
  return bytes != nullptr &&
         store::KindOf({static_cast<const char*>(bytes), size}) == store::FileKind::kExecutable;
}

TenonError* tenon_executable_load(TenonClient* client, int32_t device, const void* bytes,
                                  size_t size, const TenonLoadOptions* options,
                                  TenonExecutable** executable) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    TENON_REQUIRE_POINTER(executable);
    if (size > 0) TENON_REQUIRE_POINTER(bytes);
    TENON_ASSIGN_OR_RETURN(const TenonLoadOptions given, ReadStruct(options));
    TENON_ASSIGN_OR_RETURN(auto handle,
                           Load(client, device, {static_cast<const char*>(bytes), size}, given));
    *executable = handle.release();
    return absl::OkStatus();
  });
}

TenonError* tenon_computation_saved_options(const TenonComputation* computation,
                                            const TenonClient* client,
                                            TenonCompileOptions* options) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(client);
    TENON_REQUIRE_POINTER(options);
    const std::optional<store::Recipe>& recipe = computation->recipe;
    TenonCompileOptions saved = recipe ? OptionsOf(*recipe) : TenonCompileOptions{sizeof saved};
    if (recipe && recipe->plugin == client->plugin.name) saved.target = recipe->target.c_str();
    return WriteStruct(options, saved);
  });
}
