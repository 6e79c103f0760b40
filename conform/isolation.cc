#include "conform/isolation.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <system_error>

namespace tenon::test {
namespace {

// Ends a child's output, which a plugin that calls exit(0) leaves without it.
constexpr char kFinished = '.';

struct Child {
  int64_t index;
  std::FILE* output;
};

ProcessOutput Collect(std::FILE* output, int wait_status, int seconds) {
  std::fseek(output, 0, SEEK_END);
  std::string text(std::ftell(output), '\0');
  std::fseek(output, 0, SEEK_SET);
  text.resize(std::fread(text.data(), 1, text.size(), output));
  std::fclose(output);
  if (wait_status == 0 && text.ends_with(kFinished)) return text.substr(0, text.size() - 1);
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM) {
    return absl::DeadlineExceededError(absl::StrCat("hung: it did not end in ", seconds, " s"));
  }
  if (WIFSIGNALED(wait_status)) {
    return absl::AbortedError(absl::StrCat("crashed: ", strsignal(WTERMSIG(wait_status))));
  }
  return absl::AbortedError(absl::StrCat("exited with status ", WEXITSTATUS(wait_status)));
}

// An exception ends the child, which would otherwise go on to run the parent's other tests.
[[noreturn]] void RunChild(const std::function<std::string(int64_t)>& work, int64_t index,
                           std::FILE* output, int seconds) noexcept {
  std::signal(SIGALRM, SIG_DFL);
  alarm(seconds);
  const std::string text = work(index) + kFinished;
  std::fwrite(text.data(), 1, text.size(), output);
  std::fflush(stdout);
  _exit(std::fclose(output));
}

}  // namespace

std::vector<ProcessOutput> RunIsolated(int64_t count,
                                       const std::function<std::string(int64_t)>& work,
                                       const IsolationOptions& options) {
  std::vector<ProcessOutput> outcomes(count);
  std::map<pid_t, Child> running;
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, no child would leave a status.
  for (int64_t next = 0; next < count || !running.empty();) {
    if (next < count && running.size() < options.jobs) {
      std::fflush(nullptr);
      std::FILE* output = std::tmpfile();
      const pid_t id = output != nullptr ? fork() : -1;
      if (id < 0) throw std::system_error(errno, std::generic_category(), "starting a process");
      if (id == 0) RunChild(work, next, output, options.seconds_until_hung);
      running[id] = {next++, output};
      continue;
    }
    int status = 0;
    if (const auto ended = running.extract(wait(&status))) {
      const auto [index, output] = ended.mapped();
      outcomes[index] = Collect(output, status, options.seconds_until_hung);
      if (options.on_end) options.on_end(index, outcomes[index]);
    }
  }
  return outcomes;
}

}  // namespace tenon::test
