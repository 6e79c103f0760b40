#include "tests/support/isolation.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <system_error>

namespace tenon::test {
namespace {

constexpr unsigned kSecondsUntilHung = 120;

struct Child {
  int64_t index;
  std::FILE* output;
};

size_t ProcessLimit() {
  const char* jobs = std::getenv("TENON_TEST_JOBS");
  return jobs != nullptr ? std::max(1, std::stoi(jobs)) : 2;
}

absl::StatusOr<std::string> Collect(std::FILE* output, int wait_status) {
  std::fseek(output, 0, SEEK_END);
  std::string text(std::ftell(output), '\0');
  std::fseek(output, 0, SEEK_SET);
  text.resize(std::fread(text.data(), 1, text.size(), output));
  std::fclose(output);
  if (wait_status == 0) return text;
  if (WIFSIGNALED(wait_status)) {
    return absl::AbortedError(absl::StrCat("crashed: ", strsignal(WTERMSIG(wait_status))));
  }
  return absl::AbortedError(absl::StrCat("exited with status ", WEXITSTATUS(wait_status)));
}

// An exception ends the child, which would otherwise go on to run the parent's other tests.
[[noreturn]] void RunChild(const std::function<std::string(int64_t)>& work, int64_t index,
                           std::FILE* output) noexcept {
  alarm(kSecondsUntilHung);
  const std::string text = work(index);
  std::fwrite(text.data(), 1, text.size(), output);
  _exit(std::fclose(output));
}

}  // namespace

std::vector<absl::StatusOr<std::string>> RunIsolated(
    int64_t count, const std::function<std::string(int64_t)>& work) {
  std::vector<absl::StatusOr<std::string>> outcomes(count);
  std::map<pid_t, Child> running;
  std::fflush(nullptr);
  for (int64_t next = 0; next < count || !running.empty();) {
    if (next < count && running.size() < ProcessLimit()) {
      std::FILE* output = std::tmpfile();
      const pid_t id = output != nullptr ? fork() : -1;
      if (id < 0) throw std::system_error(errno, std::generic_category(), "starting a process");
      if (id == 0) RunChild(work, next, output);
      running[id] = {next++, output};
      continue;
    }
    int status = 0;
    if (const auto ended = running.extract(wait(&status))) {
      outcomes[ended.mapped().index] = Collect(ended.mapped().output, status);
    }
  }
  return outcomes;
}

}  // namespace tenon::test
