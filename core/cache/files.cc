#include "core/cache/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tenon {
namespace {

bool WriteAll(int file, Pieces pieces) {
  for (absl::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = write(file, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) rest.remove_prefix(count);
    }
  }
  return true;
}

}  // namespace

uint64_t TotalSize(Pieces pieces) {
  uint64_t size = 0;
  for (const absl::string_view piece : pieces) size += piece.size();
  return size;
}

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

absl::Status SystemError(absl::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  return absl::FailedPreconditionError(absl::StrCat("cannot ", action, ": ", cause));
}

bool FitsFileSizeLimit(uint64_t size) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

absl::Status WriteAtomically(int folder, const std::string& temporary, const std::string& name,
                             Pieces pieces) {
  const std::string action = "write " + name;
  if (!FitsFileSizeLimit(TotalSize(pieces))) return SystemError(action);
  const Descriptor file(openat(folder, temporary.c_str(),
                               O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file.is_open()) return SystemError(action);
  if (WriteAll(file.get(), pieces) &&
      renameat(folder, temporary.c_str(), folder, name.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = SystemError(action);
  unlinkat(folder, temporary.c_str(), 0);
  return failure;
}

}  // namespace tenon
