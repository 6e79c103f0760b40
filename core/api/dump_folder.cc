#include "core/api/dump_folder.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"

namespace tenon {
namespace {

std::string FileName(std::string text) {
  const auto is_unsafe = [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; };
  std::ranges::replace_if(text, is_unsafe, '_');
  return text;
}

}  // namespace

DumpFolder::DumpFolder(std::string path) : path_(std::move(path)) {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) Fail(path_, error.value());
}

void DumpFolder::Watch(Request& request) {
  phases_ = request.phases;
  request.options.dump = std::bind_front(&DumpFolder::Write, this);
  request.options.end_phase = std::bind_front(&PhaseTimer::End, &phases_);
  phases_.Start();
}

absl::Status DumpFolder::Finish() {
  Write("pass-times.txt", phases_.Text());
  return status_;
}

std::string DumpFolder::NameFor(const std::string& program_name, const std::string& fingerprint) {
  // Commands would take a folder that begins with a dash for an option.
  const std::string name = program_name.empty() ? "program" : program_name.substr(0, 100);
  return FileName(name) + "-" + fingerprint.substr(0, 12);
}

void DumpFolder::Write(const std::string& name, const std::string& text) {
  const std::string path = path_ + "/" + FileName(name);
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) Fail(path, errno);
  phases_.Start();  // Printing and writing belong to no phase.
}

void DumpFolder::Fail(const std::string& path, int error_number) {
  status_.Update(absl::FailedPreconditionError(absl::StrCat(
      "cannot write the dump to ", path, ": ", std::generic_category().message(error_number))));
}

}  // namespace tenon
