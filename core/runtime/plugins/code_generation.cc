#include "core/runtime/plugins/code_generation.h"

#include <map>

#include "core/ir/element_type.h"
#include "core/runtime/errors.h"

namespace tenon {
namespace {

struct GeneratedCode {
  std::string bytes;
  std::map<std::string, std::string> listings;  // By suffix.
  absl::Status status;                          // No exception may pass through the plugin.

  TenonCompileOutput Output(bool with_listings) {
    return {sizeof(TenonCompileOutput), this, AppendCode, with_listings ? AppendListing : nullptr};
  }

  template <typename Change>
  static void Update(void* context, const Change& change) {
    auto& code = *static_cast<GeneratedCode*>(context);
    code.status.Update(CatchExceptions([&] {
      change(code);
      return absl::OkStatus();
    }));
  }
  static void AppendCode(void* context, const void* bytes, size_t size) {
    Update(context,
           [&](GeneratedCode& code) { code.bytes.append(static_cast<const char*>(bytes), size); });
  }
  static void AppendListing(void* context, const char* suffix, const char* text, size_t size) {
    Update(context, [&](GeneratedCode& code) { code.listings[suffix].append(text, size); });
  }
};

absl::Status CheckElementTypes(const std::vector<Function>& functions,
                               const TenonDeviceDescription& target) {
  const uint64_t types =
      target.element_types | (target.converts_bf16 != 0 ? uint64_t{1} << TENON_TYPE_BF16 : 0);
  for (const Function& function : functions) {
    for (const TenonInstruction& instruction : function.instructions) {
      if (instruction.lanes > 0 && instruction.type != TENON_TYPE_INVALID &&
          (types >> instruction.type & 1) == 0) {
        return Unimplemented("the program needs ", TypeName(ElementType{instruction.type}),
                             ", which ", target.name, " does not support");
      }
    }
  }
  return absl::OkStatus();
}

// `compile` calls the plugin with a module and an output.
template <typename Compile>
absl::StatusOr<std::string> Generate(const Backend& backend, const std::vector<Function>& functions,
                                     const TenonDeviceDescription& target, const ListingSink& dump,
                                     const Compile& compile) {
  TENON_RETURN_IF_ERROR(CheckElementTypes(functions, target));
  std::vector<TenonFunction> views;
  for (const Function& function : functions) views.push_back(function.View());
  std::vector<const TenonFunction*> pointers;
  for (const TenonFunction& view : views) pointers.push_back(&view);
  const TenonModule module = {sizeof module, pointers.data(), pointers.size()};

  GeneratedCode code;
  const absl::Status status = ToStatus(compile(module, code.Output(dump != nullptr)));
  for (const auto& [suffix, text] : code.listings) dump("code." + suffix, text);
  TENON_RETURN_IF_ERROR(Annotate("plugin " + backend.plugin().file.name, status));
  TENON_RETURN_IF_ERROR(code.status);
  return std::move(code.bytes);
}

}  // namespace

absl::StatusOr<std::string> GenerateCode(const Backend& backend,
                                         const std::vector<Function>& functions,
                                         const TenonDeviceDescription& target,
                                         const ListingSink& dump) {
  const auto compile = [&](const TenonModule& module, const TenonCompileOutput& output) {
    return backend.table().compile(backend.handle(), target.target, &module, &output);
  };
  return Generate(backend, functions, target, dump, compile);
}

absl::StatusOr<TenonStandaloneExtension> FindStandaloneExtension(const Backend& backend) {
  if (const auto found = backend.FindStandalone()) return *found;
  return Unimplemented("plugin ", backend.plugin().file.name, " cannot compile ahead of time");
}

absl::StatusOr<StandaloneCode> GenerateStandalone(const Backend& backend,
                                                  TenonStandaloneProgram program,
                                                  const std::vector<Function>& functions,
                                                  const TenonDeviceDescription& target,
                                                  const ListingSink& dump) {
  TENON_ASSIGN_OR_RETURN(const auto extension, FindStandaloneExtension(backend));
  GeneratedCode header;
  const TenonCompileOutput header_output = header.Output(/*with_listings=*/false);
  const auto compile = [&](const TenonModule& module, const TenonCompileOutput& output) {
    program.module = &module;
    return extension.compile(backend.handle(), target.target, &program, &output, &header_output);
  };
  TENON_ASSIGN_OR_RETURN(std::string library, Generate(backend, functions, target, dump, compile));
  TENON_RETURN_IF_ERROR(header.status);
  return StandaloneCode{std::move(header.bytes), std::move(library)};
}

}  // namespace tenon
