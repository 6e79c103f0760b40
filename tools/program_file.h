// The file that a command runs.
#pragma once

#include <string>

#include "commands.h"
#include "owned.h"

namespace tenon::tools {

// It is read once, since it may be a pipe.
class ProgramFile {
 public:
  // Registers stand-ins for its callbacks with the plugin of that name.
  ProgramFile(const Flags& flags, const char* plugin);

  std::string TakeBytes() { return std::move(bytes_); }
  // Null unless the file is one. Fails for a run of several devices.
  const TenonSnapshotInfo* snapshot() const;

 private:
  const std::string path_;
  std::string bytes_;
  Owned<TenonSnapshot> snapshot_;
};

}  // namespace tenon::tools
