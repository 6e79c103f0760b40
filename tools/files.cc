#include "files.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <random>
#include <utility>

#include "failure.h"

namespace tenon::tools {
namespace {

// Leaves the cause of a failure in errno.
bool Write(const std::string& path, const char* mode,
           std::initializer_list<absl::string_view> parts) {
  FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  bool written = true;
  for (const absl::string_view part : parts) {
    written = written && std::fwrite(part.data(), 1, part.size(), file) == part.size();
  }
  return std::fclose(file) == 0 && written;
}

}  // namespace

std::string ReadFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (file == nullptr) Fail("cannot read ", path, ": ", std::strerror(errno));
  // A pipe has no size to ask for.
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const size_t size = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), size);
  }
  if (std::ferror(file.get()) != 0) Fail("cannot read ", path, ": ", std::strerror(errno));
  return bytes;
}

StagedFile::StagedFile(std::string path, std::initializer_list<absl::string_view> parts)
    : path_(std::move(path)) {
  // Renaming would replace a link, a pipe or a device, such as /dev/stdout, with a plain file.
  if (struct stat old; lstat(path_.c_str(), &old) == 0 && !S_ISREG(old.st_mode)) {
    if (!Write(path_, "wb", parts)) FailToWrite();
    return;
  }
  // The file's own name may be as long as a name can be, and process ids repeat across containers.
  temporary_ = std::filesystem::path(path_).replace_filename(
      absl::StrCat(".tenon-", std::random_device()(), ".tmp"));
  if (!Write(temporary_, "wbx", parts)) FailToWrite();
}

StagedFile::~StagedFile() { Discard(); }

void StagedFile::Publish() {
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) FailToWrite();
  temporary_.clear();
}

void StagedFile::Discard() {
  if (!temporary_.empty()) std::remove(std::exchange(temporary_, {}).c_str());
}

void StagedFile::FailToWrite() {
  const int cause = errno;
  Discard();
  Fail("cannot write ", path_, ": ", std::strerror(cause));
}

void WriteFileAtomically(const std::string& path, std::initializer_list<absl::string_view> parts) {
  StagedFile(path, parts).Publish();
}

void CreateFolder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) Fail("cannot create ", path, ": ", error.message());
}

}  // namespace tenon::tools
