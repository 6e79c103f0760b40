#include "conform/isolation.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <system_error>

namespace tenon::test {
namespace {

using Work = std::function<std::string(int64_t)>;

// A child writes each output after its size, and this at the end, which a plugin that calls exit(0)
// leaves it without.
constexpr int64_t kFinished = -1;

struct Batch {
  int64_t first;
  int64_t end;
};

struct Child {
  Batch batch;
  std::FILE* output;
};

absl::Status CauseOfDeath(int wait_status, int seconds) {
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM) {
    return absl::DeadlineExceededError(absl::StrCat("hung: it did not end in ", seconds, " s"));
  }
  if (WIFSIGNALED(wait_status)) {
    return absl::AbortedError(absl::StrCat("crashed: ", strsignal(WTERMSIG(wait_status))));
  }
  return absl::AbortedError(absl::StrCat("exited with status ", WEXITSTATUS(wait_status)));
}

// The outcomes of as many of the child's indices as it began.
std::vector<ProcessOutput> Collect(const Child& child, int wait_status, int seconds) {
  std::fseek(child.output, 0, SEEK_SET);
  std::vector<ProcessOutput> outcomes;
  int64_t size = 0;
  while (std::fread(&size, sizeof size, 1, child.output) == 1 && size != kFinished) {
    std::string text(size, '\0');
    if (std::fread(text.data(), 1, text.size(), child.output) != text.size()) break;
    outcomes.emplace_back(std::move(text));
  }
  std::fclose(child.output);
  if (size != kFinished && std::ssize(outcomes) < child.batch.end - child.batch.first) {
    outcomes.emplace_back(CauseOfDeath(wait_status, seconds));
  }
  return outcomes;
}

void Report(int64_t size, const std::string& text, std::FILE* output) {
  std::fwrite(&size, sizeof size, 1, output);
  std::fwrite(text.data(), 1, text.size(), output);
  std::fflush(output);
  std::fflush(stdout);
}

// An exception ends the child, which would otherwise go on to run the parent's other tests.
[[noreturn]] void RunChild(const Work& work, const Child& child,
                           const IsolationOptions& options) noexcept {
  const auto [first, end] = child.batch;
  std::signal(SIGALRM, SIG_DFL);
  for (int64_t index = first; index < end; ++index) {
    alarm(options.seconds_until_hung);
    if (index == first && end - first > 1 && options.on_start) options.on_start();
    const std::string text = work(index);
    Report(std::ssize(text), text, child.output);
    if (options.is_failure && options.is_failure(text)) break;
  }
  Report(kFinished, "", child.output);
  _exit(0);
}

std::pair<pid_t, Child> Start(const Work& work, Batch batch, const IsolationOptions& options) {
  std::fflush(nullptr);
  const Child child = {batch, std::tmpfile()};
  const pid_t id = child.output != nullptr ? fork() : -1;
  if (id < 0) throw std::system_error(errno, std::generic_category(), "starting a process");
  if (id == 0) RunChild(work, child, options);
  return {id, child};
}

// Small enough that each job gets one.
std::deque<Batch> Batches(int64_t count, const IsolationOptions& options) {
  const int64_t size = std::clamp<int64_t>(count / options.jobs, 1, options.batch);
  std::deque<Batch> batches;
  for (int64_t first = 0; first < count; first += size)
    batches.push_back({first, std::min(count, first + size)});
  return batches;
}

}  // namespace

std::vector<ProcessOutput> RunIsolated(int64_t count, const Work& work,
                                       const IsolationOptions& options) {
  std::vector<ProcessOutput> outcomes(count);
  std::deque<Batch> waiting = Batches(count, options);
  std::map<pid_t, Child> running;
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, no child would leave a status.
  while (!waiting.empty() || !running.empty()) {
    if (!waiting.empty() && running.size() < options.jobs) {
      running.insert(Start(work, waiting.front(), options));
      waiting.pop_front();
      continue;
    }
    int status = 0;
    const auto ended = running.extract(wait(&status));
    if (!ended) continue;
    Batch rest = ended.mapped().batch;
    for (ProcessOutput& outcome : Collect(ended.mapped(), status, options.seconds_until_hung)) {
      if (options.on_end) options.on_end(rest.first, outcome);
      outcomes[rest.first++] = std::move(outcome);
    }
    if (rest.first < rest.end) waiting.push_front(rest);
  }
  return outcomes;
}

}  // namespace tenon::test
