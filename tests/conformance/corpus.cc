#include "tests/conformance/corpus.h"

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/import/bytecode_reader.h"
#include "core/import/importer.h"
#include "core/import/text_reader.h"
#include "core/ir/printer.h"
#include "core/reference/evaluate.h"
#include "tests/conformance/test_program.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

// These files name every op and are not meant to run, so their functions may be refused, but never
// by an internal error.
absl::Status ReadEveryFunction(const CorpusCase& test) {
  source::Module module;
  const auto read = source::IsBytecode(test.content) ? source::ReadBytecode : source::ReadText;
  TENON_RETURN_IF_ERROR(read(test.content, test.name, module));
  int imported = 0;
  for (const source::Operation& function : FunctionsOf(module).ops) {
    const source::Attribute* name = source::Find(function.attributes, "sym_name");
    if (name == nullptr) continue;
    const absl::Status status = source::Import(module, test.name, name->text).status();
    if (absl::IsInternal(status)) return status;
    imported += status.ok() ? 1 : 0;
  }
  return imported > 0 ? absl::OkStatus() : InvalidArgument("no function could be imported");
}

absl::StatusOr<Outcome> JudgeParallel(const CorpusCase& test, const DeviceOptions& device) {
  TENON_ASSIGN_OR_RETURN(const ParallelTest read, ReadParallelTest(test.content, test.name));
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
  if (absl::StartsWith(test.name, "bytecode/")) {
    TENON_RETURN_IF_ERROR(ReadEveryFunction(test));
    return Outcome{Verdict::kPassed};
  }
  if (absl::StrContains(test.content, "interpreter.run_parallel")) {
    return JudgeParallel(test, device);
  }
  TENON_ASSIGN_OR_RETURN(const TestProgram read, ReadTestProgram(test.content, test.name));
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

}  // namespace

std::vector<CorpusCase> ListCases(const std::string& folder) {
  std::set<fs::path> paths;
  for (const char* part : {"testdata", "interpret", "bytecode"}) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path(folder) / part)) {
      if (entry.is_regular_file()) paths.insert(entry.path());
    }
  }
  std::vector<CorpusCase> cases;
  for (const fs::path& path : paths) {
    const std::string name = fs::relative(path, folder);
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    if (!absl::StartsWith(name, "interpret/")) {
      cases.push_back({name, content.str()});
      continue;
    }
    int number = 0;
    for (const absl::string_view part : absl::StrSplit(content.str(), "// -----")) {
      cases.push_back({absl::StrCat(name, ":", ++number), std::string(part)});
    }
  }
  return cases;
}

Outcome RunCase(const CorpusCase& test, const DeviceOptions& device) {
  const absl::StatusOr<Outcome> outcome = Judge(test, device);
  return outcome.value_or(Outcome{Verdict::kFailed, std::string(outcome.status().message())});
}

}  // namespace tenon::test
