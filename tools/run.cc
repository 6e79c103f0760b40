#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "arguments.h"
#include "files.h"
#include "format.h"
#include "npy.h"

namespace tenon::tools {
namespace {

void PrintResult(const Session& session, size_t index, const HostArray& array) {
  const int32_t printable = PrintableType(array.type);
  absl::PrintF("result %d: %s\n%s\n", index, ToString(array.shape()),
               printable == array.type ? FormatElements(array)
                                       : FormatElements(session.Convert(array, printable)));
}

}  // namespace

void RunCommand(const Flags& flags) {
  const Session session(flags);
  const Owned<TenonExecutable> executable = session.CompileOrLoad();
  const Ports parameters = ParametersOf(*tenon_executable_signature(executable.get()));
  const Buffers arguments =
      UploadArguments(session, GatherArguments(flags, session, parameters), parameters);
  if (!flags.out.empty()) CreateFolder(flags.out);
  const Buffers results = Execute(*executable, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    const HostArray array = Download(*results[i]);
    if (flags.out.empty()) {
      PrintResult(session, i, array);
    } else {
      WriteFileAtomically(absl::StrCat(flags.out, "/result", i, ".npy"),
                          {NpyHeader(array), array.bytes});
    }
  }
}

}  // namespace tenon::tools
