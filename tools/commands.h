// The subcommands of `tenon`. They throw std::exception with a message for the user.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::tools {

// The command line. A string is empty if its option is not given.
struct Flags {
  std::string plugin;
  std::string threads;
  int device = 0;

  std::string program;
  std::string entry;
  std::vector<std::string> shapes;
  std::string target;
  std::string dump;
  std::vector<std::string> disabled_passes;
  bool fast_math = false;
  bool allow_tf32 = false;
  bool verify_passes = false;
  bool column_major = false;
  bool recompile = false;

  std::vector<std::string> arguments;
  bool random = false;
  uint64_t seed = 0;
  std::string out;

  double seconds = 1;
  bool json = false;

  double tolerance = 1e-4;
  bool clear = false;

  std::string name;

  bool explain = false;  // Implied by the command of that name.
  bool measure = false;
  std::string html;
  std::string trace;
};

void DevicesCommand(const Flags& flags);
void SignatureCommand(const Flags& flags);
void CompileCommand(const Flags& flags);
void RunCommand(const Flags& flags);
void BenchCommand(const Flags& flags);
void ReplayCommand(const Flags& flags);
void CacheCommand(const Flags& flags);
void AotCommand(const Flags& flags);
void ExplainCommand(const Flags& flags);

// `arguments` begin with the command's name and end with null.
[[noreturn]] void ConformCommand(char** arguments);

}  // namespace tenon::tools
