#include <algorithm>
#include <filesystem>
#include <list>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "arguments.h"
#include "files.h"
#include "format.h"
#include "npy.h"
#include "program_file.h"
#include "stand_in_host.h"

namespace tenon::tools {
namespace {

void PrintResult(const Session& session, size_t index, const HostArray& array) {
  const int32_t printable = PrintableType(array.type);
  absl::PrintF("result %d: %s\n%s\n", index, ToString(array.shape()),
               printable == array.type ? FormatElements(array)
                                       : FormatElements(session.Convert(array, printable)));
}

std::string ResultPath(const std::string& folder, size_t index) {
  return absl::StrCat(folder, "/result", index, ".npy");
}

// Removes the results of an earlier run that had more than `count`, except those that this run
// took as arguments.
void RemoveLaterResults(const Flags& flags, size_t count) {
  const std::string& folder = flags.out;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    size_t index = 0;
    const bool is_result =
        absl::SimpleAtoi(absl::StripSuffix(absl::StripPrefix(name, "result"), ".npy"), &index) &&
        absl::StrCat(folder, "/", name) == ResultPath(folder, index);
    const auto is_it = [&](const std::string& argument) {
      std::error_code is_no_file;
      return std::filesystem::equivalent(argument, entry.path(), is_no_file);
    };
    if (is_result && index >= count && std::ranges::none_of(flags.arguments, is_it)) {
      std::filesystem::remove(entry.path());
    }
  }
}

// All are written before any takes its name, so that a failure leaves the earlier run's together.
void WriteResults(const Buffers& results, const Flags& flags) {
  std::list<StagedFile> files;
  for (const auto& result : results) {
    const HostArray array = Download(*result);
    const std::string header = NpyHeader(array);
    files.emplace_back(ResultPath(flags.out, files.size()),
                       std::initializer_list<absl::string_view>{header, array.bytes});
  }
  for (StagedFile& file : files) file.Publish();
  RemoveLaterResults(flags, results.size());
}

}  // namespace

void RunCommand(const Flags& flags) {
  const Session session(flags);
  ProgramFile file(flags, session.plugin_name());
  const Owned<TenonExecutable> executable = session.CompileOrLoad(file.TakeBytes());
  const Ports parameters = ParametersOf(*tenon_executable_signature(executable.get()));
  const Buffers arguments = UploadArguments(
      session, GatherArguments(flags, session, parameters, file.snapshot()), parameters);
  if (!flags.out.empty()) CreateFolder(flags.out);
  StandInHost host(file.snapshot());
  const Buffers results = Execute(*executable, arguments, host.OptionsForRun());
  if (!flags.out.empty()) return WriteResults(results, flags);
  for (size_t i = 0; i < results.size(); ++i) PrintResult(session, i, Download(*results[i]));
}

}  // namespace tenon::tools
