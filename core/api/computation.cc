#include "core/api/handles.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/runtime/float_mode.h"

using namespace tenon;

namespace {

absl::StatusOr<Program> Read(absl::string_view bytes, const TenonReadOptions& options) {
  const char* name = options.source_name != nullptr ? options.source_name : "program";
  const absl::string_view entry = absl::NullSafeStringView(options.entry);
  if (!store::KindOf(bytes)) return ReadProgram(bytes, name, entry);
  if (!entry.empty())
    return InvalidArgument(name, ": it holds one program, and no entry to choose");
  absl::StatusOr<Program> program = store::DecodeProgramOf(bytes);
  return program.ok() ? program : Annotate(name, program.status());
}

}  // namespace

TenonError* tenon_computation_read(const void* source, size_t size, const TenonReadOptions* options,
                                   TenonComputation** computation) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(computation);
    if (size > 0) TENON_REQUIRE_POINTER(source);
    TENON_ASSIGN_OR_RETURN(const TenonReadOptions given, ReadOptions(options, "TenonReadOptions"));
    const DefaultFloatMode float_mode;
    TENON_ASSIGN_OR_RETURN(Program program, Read({static_cast<const char*>(source), size}, given));
    *computation = new TenonComputation(std::move(program));
    return absl::OkStatus();
  });
}

void tenon_computation_destroy(TenonComputation* computation) { delete computation; }

const TenonSignature* tenon_computation_signature(const TenonComputation* computation) {
  return computation != nullptr ? computation->signature->view() : nullptr;
}

TenonError* tenon_computation_text(const TenonComputation* computation, const char** text) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(computation);
    TENON_REQUIRE_POINTER(text);
    const DefaultFloatMode float_mode;
    const std::lock_guard lock(computation->text_mutex);
    if (computation->text.empty()) computation->text = Print(computation->program);
    *text = computation->text.c_str();
    return absl::OkStatus();
  });
}
