#include "core/import/read_program.h"

#include "core/import/bytecode/reader.h"
#include "core/import/hlo/reader.h"
#include "core/import/importer.h"
#include "core/import/text/reader.h"

namespace tenon {

absl::Status source::ReadStableHlo(absl::string_view bytes, absl::string_view source_name,
                                   Module& module) {
  return (IsBytecode(bytes) ? ReadBytecode : ReadText)(bytes, source_name, module);
}

absl::StatusOr<Program> ReadProgram(absl::string_view bytes, absl::string_view source_name,
                                    absl::string_view entry, const ArgumentSizes& sizes) {
  source::Module module;
  if (source::IsHlo(bytes)) {
    TENON_ASSIGN_OR_RETURN(const std::string marked, source::ReadHlo(bytes, source_name, module));
    return source::Import(module, source_name, entry.empty() ? marked : entry, sizes);
  }
  TENON_RETURN_IF_ERROR(source::ReadStableHlo(bytes, source_name, module));
  return source::Import(module, source_name, entry, sizes);
}

}  // namespace tenon
