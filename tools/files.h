#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/string_view.h"

namespace tenon::tools {

std::string ReadFile(const std::string& path);

// A file that appears whole, when it is published, or not at all; a failure leaves an earlier one
// in place. A link, a pipe or a device is written to at once, without that promise.
class StagedFile {
 public:
  StagedFile(std::string path, std::initializer_list<absl::string_view> parts);
  ~StagedFile();
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;

  void Publish();

 private:
  void Discard();
  [[noreturn]] void FailToWrite();

  std::string path_;
  std::string temporary_;
};

void WriteFileAtomically(const std::string& path, std::initializer_list<absl::string_view> parts);

void CreateFolder(const std::string& path);

}  // namespace tenon::tools
