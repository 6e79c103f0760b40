#include "conform/corpus/corpus.h"

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "conform/corpus/test_program.h"
#include "core/import/bytecode/reader.h"
#include "core/import/importer.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/reference/evaluate.h"
#include "tools/files.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

struct CorpusCase {
  std::string file;
  std::string content;
  bool is_for_reading = false;
  size_t lines_before = 0;  // In the file.

  // So that messages count lines as the file does.
  std::string Source() const { return std::string(lines_before, '\n') + content; }
};

// The files in a folder named bytecode name every op and are not meant to run, so their functions
// may be refused, but never by an internal error.
absl::Status ReadEveryFunction(const CorpusCase& test) {
  source::Module module;
  TENON_RETURN_IF_ERROR(source::ReadStableHlo(test.content, test.file, module));
  int imported = 0;
  for (const source::Operation& function : FunctionsOf(module).ops) {
    const source::Attribute* name = source::Find(function.attributes, "sym_name");
    if (name == nullptr) continue;
    const absl::Status status = source::Import(module, test.file, name->text, {}).status();
    if (absl::IsInternal(status)) return status;
    imported += status.ok() ? 1 : 0;
  }
  return imported > 0 ? absl::OkStatus() : InvalidArgument("no function could be imported");
}

absl::StatusOr<Outcome> JudgeParallel(const CorpusCase& test, const DeviceOptions& device) {
  TENON_ASSIGN_OR_RETURN(const ParallelTest read, ReadParallelTest(test.Source(), test.file));
  const absl::StatusOr<Literals> results = RunOnDevices(device, read.run);
  if (absl::IsOutOfRange(results.status()))
    return Outcome{Verdict::kSkipped, std::string(results.status().message())};
  TENON_RETURN_IF_ERROR(results.status());
  for (size_t i = 0; i < read.checks.size(); ++i) {
    const std::string mismatch = Mismatch(read.checks[i], results->at(read.checked_results[i]));
    if (!mismatch.empty())
      return Outcome{Verdict::kFailed, absl::StrCat("in check ", i, ", ", mismatch)};
  }
  return Outcome{Verdict::kPassed};
}

absl::StatusOr<Outcome> Judge(const CorpusCase& test, const DeviceOptions& device) {
  if (test.is_for_reading) {
    TENON_RETURN_IF_ERROR(ReadEveryFunction(test));
    return Outcome{Verdict::kPassed};
  }
  if (absl::StrContains(test.content, "interpreter.run_parallel")) {
    return JudgeParallel(test, device);
  }
  TENON_ASSIGN_OR_RETURN(const TestProgram read, ReadTestProgram(test.Source(), test.file));
  TENON_ASSIGN_OR_RETURN(const Literals results,
                         RunOnDevice(device, Print(read.program), read.arguments));
  Outcome outcome = {Verdict::kPassed};
  for (size_t i = 0; i < read.checks.size(); ++i) {
    const std::string mismatch = Mismatch(read.checks[i], results[i]);
    if (mismatch.empty()) continue;
    outcome = {Verdict::kPassedByAccuracy, absl::StrCat("in check ", i, ", ", mismatch)};
    const auto precise = reference::EvaluatePrecisely(*read.program.main, read.arguments);
    if (!precise.ok() || !IsAsAccurate(read.checks[i], results[i], (*precise)[i])) {
      return Outcome{Verdict::kFailed, outcome.detail};
    }
  }
  return outcome;
}

std::set<fs::path> FilesAt(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    const fs::path suffix = entry.path().extension();
    if (entry.is_regular_file() && (suffix == ".mlir" || suffix == ".mlirbc" || suffix == ".bc")) {
      files.insert(entry.path());
    }
  }
  Require(!files.empty(), "there is no test file in ", path.string());
  return files;
}

// The texts between separator lines, without those that hold only comments.
std::vector<CorpusCase> PartsOf(const std::string& file, absl::string_view content) {
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(content, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<CorpusCase> parts;
  CorpusCase part = {file};
  size_t lines = 0;
  bool has_code = false;
  const auto end_part = [&] {
    if (std::exchange(has_code, false)) parts.push_back(part);
    part = {.file = file, .lines_before = lines};
  };
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++lines;
    const absl::string_view trimmed = absl::StripAsciiWhitespace(line);
    const bool is_comment = absl::StartsWith(trimmed, "//");
    if (is_comment && absl::EndsWith(trimmed, "// -----")) {
      end_part();
    } else {
      has_code |= !trimmed.empty() && !is_comment;
      absl::StrAppend(&part.content, line, "\n");
    }
  }
  end_part();
  return parts;
}

std::vector<CorpusCase> ReadCases(const fs::path& path, const std::string& file) {
  const std::string content = tools::ReadFile(path);
  const bool is_for_reading = fs::absolute(path).parent_path().filename() == "bytecode";
  if (is_for_reading || source::IsBytecode(content)) return {{file, content, is_for_reading}};
  std::vector<CorpusCase> parts = PartsOf(file, content);
  if (parts.size() <= 1) return {{file, content}};
  return parts;
}

TestCase CaseFor(std::string name, CorpusCase test, const DeviceOptions& device) {
  return {
      std::move(name), Rule::kResults, [test = std::move(test), device] {
        const absl::StatusOr<Outcome> outcome = Judge(test, device);
        return outcome.value_or(Outcome{Verdict::kFailed, std::string(outcome.status().message())});
      }};
}

}  // namespace

TestCases CorpusCases(const std::string& path, const DeviceOptions& device) {
  TestCases cases;
  for (const fs::path& file : FilesAt(path)) {
    const std::string name = file == path ? file : file.lexically_relative(path);
    std::vector<CorpusCase> parts = ReadCases(file, name);
    for (size_t i = 0; i < parts.size(); ++i) {
      cases.push_back(CaseFor(parts.size() == 1 ? name : absl::StrCat(name, ":", i + 1),
                              std::move(parts[i]), device));
    }
  }
  return cases;
}

}  // namespace tenon::test
