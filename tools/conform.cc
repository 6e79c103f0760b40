// `tenon conform` is a program of its own, beside this one.
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "commands.h"
#include "failure.h"

namespace tenon::tools {

void ConformCommand(char** arguments) {
  const std::string program =
      std::filesystem::canonical("/proc/self/exe").replace_filename("tenon-conform");
  execv(program.c_str(), arguments);
  Fail("cannot start ", program, ": ", std::strerror(errno));
}

}  // namespace tenon::tools
