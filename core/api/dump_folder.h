#pragma once

#include <string>

#include "core/api/request.h"

namespace tenon {

// Receives the files of one compilation's dump, and remembers the first failure.
class DumpFolder {
 public:
  explicit DumpFolder(std::string path);  // Creates it.

  // A single path component for a program, whatever its name holds.
  static std::string NameFor(const std::string& program_name, const std::string& fingerprint);

  // Makes the request's compilation write here. That must not outlast this object.
  void Watch(Request& request);
  // Adds the times of the phases, and returns the first failure.
  absl::Status Finish();
  const absl::Status& status() const { return status_; }

 private:
  void Write(const std::string& name, const std::string& text);
  void Fail(const std::string& path, int error_number);

  std::string path_;
  PhaseTimer phases_;
  absl::Status status_;
};

}  // namespace tenon
