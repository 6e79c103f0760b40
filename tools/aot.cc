#include "c_api/tenon_aot.h"
#include "files.h"
#include "session.h"

namespace tenon::tools {

void AotCommand(const Flags& flags) {
  const Session session(flags);
  const Owned<TenonComputation> computation = ReadComputation(flags);
  const CompileOptions options(flags, *session.client(), *computation);
  const auto files =
      Create<const TenonAotFiles>(tenon_aot_compile, session.client(), flags.device,
                                  computation.get(), options.get(), flags.name.c_str());
  CreateFolder(flags.out);
  WriteFileAtomically(flags.out + "/lib" + flags.name + ".a",
                      {{static_cast<const char*>(files->library), files->library_size}});
  WriteFileAtomically(flags.out + "/" + flags.name + ".h", {{files->header, files->header_size}});
}

}  // namespace tenon::tools
