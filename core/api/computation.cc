#include "core/api/handles.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "os/float_mode.h"
#include "os/memory.h"

namespace tenon {
namespace {

constexpr size_t kLargeSourceBytes = 16 << 20;

absl::StatusOr<ArgumentSizes> SizesOf(const TenonReadOptions& options) {
  if (options.argument_count > 0) TENON_REQUIRE_POINTER(options.argument_shapes);
  ArgumentSizes sizes;
  for (size_t i = 0; i < options.argument_count; ++i) {
    if (options.argument_shapes[i] == nullptr) continue;
    const TenonShape& given = *options.argument_shapes[i];
    const TenonShape any_type = {TENON_TYPE_BOOL, given.rank, given.dims};
    TENON_ASSIGN_OR_RETURN(Shape shape, ReadShape(&any_type));
    sizes[static_cast<int64_t>(i)] = std::move(shape.dims);
  }
  return sizes;
}

// Specialising has looked only at the parameters of dynamic size.
absl::Status CheckSizes(const Signature& signature, const ArgumentSizes& sizes) {
  for (const auto& [position, dims] : sizes) {
    if (position >= std::ssize(signature.parameters))
      return InvalidArgument("a shape is given for parameter ", position, ", but there is none");
    const Shape& shape = signature.parameters[position].shape;
    if (shape.type != ElementType::kToken && shape.dims != dims) {
      return InvalidArgument("parameter ", position, " is ", ToString(shape),
                             ", but its argument has the shape ", ToString(dims));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> ReadStored(absl::string_view bytes, const char* name,
                                   absl::string_view entry, std::optional<store::Recipe>& recipe) {
  if (!entry.empty())
    return InvalidArgument(name, ": it holds one program, and no entry to choose");
  absl::StatusOr<Program> program = store::DecodeProgramOf(bytes, &recipe);
  return program.ok() ? program : Annotate(name, program.status());
}

absl::StatusOr<Program> Read(absl::string_view bytes, const TenonReadOptions& options,
                             std::optional<store::Recipe>& recipe) {
  const char* name = options.source_name != nullptr ? options.source_name : "program";
  const absl::string_view entry = absl::NullSafeStringView(options.entry);
  TENON_ASSIGN_OR_RETURN(const ArgumentSizes sizes, SizesOf(options));
  TENON_ASSIGN_OR_RETURN(Program program, store::KindOf(bytes)
                                              ? ReadStored(bytes, name, entry, recipe)
                                              : ReadProgram(bytes, name, entry, sizes));
  TENON_RETURN_IF_ERROR(Annotate(name, CheckSizes(program.signature, sizes)));
  return program;
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_computation_read(const void* source, size_t size, const TenonReadOptions* options,
                                   TenonComputation** computation) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(computation);
    if (size > 0) TENON_REQUIRE_POINTER(source);
    TENON_ASSIGN_OR_RETURN(const TenonReadOptions given, ReadStruct(options));
    const DefaultFloatMode float_mode;
    PhaseTimer phases;
    std::optional<store::Recipe> recipe;
    TENON_ASSIGN_OR_RETURN(Program program,
                           Read({static_cast<const char*>(source), size}, given, recipe));
    phases.End("read");
    *computation = new TenonComputation(std::move(program));
    (*computation)->phases = std::move(phases);
    (*computation)->source_bytes = size;
    (*computation)->recipe = std::move(recipe);
    return absl::OkStatus();
  });
}

// The heap would otherwise keep the pages of large constants, of which a device now has its own
// copy.
void tenon_computation_destroy(TenonComputation* computation) {
  const bool is_large = computation != nullptr && computation->source_bytes >= kLargeSourceBytes;
  delete computation;
  if (is_large) os::TrimHeap();
}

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
