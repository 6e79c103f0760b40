#include "program_file.h"

#include "failure.h"
#include "files.h"
#include "stand_in_host.h"

namespace tenon::tools {

ProgramFile::ProgramFile(const Flags& flags, const char* plugin)
    : path_(flags.program), bytes_(ReadFile(path_)) {
  TenonSnapshot* read = nullptr;
  // Any other file is read as a program next, which also says what is wrong with a damaged one.
  tenon_error_destroy(tenon_snapshot_read(bytes_.data(), bytes_.size(), &read));
  snapshot_.reset(read);
  StandInHost::RegisterCalls(plugin, tenon_snapshot_info(read));
}

const TenonSnapshotInfo* ProgramFile::snapshot() const {
  const TenonSnapshotInfo* info = tenon_snapshot_info(snapshot_.get());
  if (info != nullptr && info->place_count > 1)
    Fail(path_, " is a run of ", info->place_count, " devices, which only `tenon replay` repeats");
  return info;
}

}  // namespace tenon::tools
