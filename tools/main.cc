// The `tenon` command line.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "c_api/tenon.h"
#include "commands.h"

namespace tenon::tools {
namespace {

CLI::App& AddCommand(CLI::App& app, Flags& flags, const char* name, const char* description,
                     void (*action)(const Flags&)) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("--plugin", flags.plugin,
                     "A plugin's name or path (default: TENON_PLUGIN, or cpu)");
  command.callback([&flags, action] { action(flags); });
  return command;
}

void AddProgramOptions(CLI::App& command, Flags& flags) {
  command
      .add_option("program", flags.program,
                  "StableHLO text or bytecode, HLO text, or a saved executable")
      ->required();
  command.add_option("--entry", flags.entry, "The function to use (default: main)");
  command.add_option("--shape", flags.shapes, "A parameter's dynamic size, as in 0=8x3")
      ->allow_extra_args(false);
}

void AddDeviceOptions(CLI::App& command, Flags& flags) {
  command.add_option("--device", flags.device, "Which of the plugin's devices (default: 0)");
  command.add_option("--threads", flags.threads, "Threads to use (default: TENON_THREADS, or all)");
  command.add_option("--dump", flags.dump, "Write each level of IR and the code to this folder");
}

void AddCompileOptions(CLI::App& command, Flags& flags) {
  AddProgramOptions(command, flags);
  AddDeviceOptions(command, flags);
  command.add_option("--target", flags.target,
                     "Generate code for this target, not the device's own");
  command.add_flag("--fast-math", flags.fast_math, "Let arithmetic depart from IEEE 754");
  command.add_flag("--allow-tf32", flags.allow_tf32, "Let f32 matrix products round to TF32");
  command.add_flag("--verify-passes", flags.verify_passes, "Check the IR after each pass");
  command.add_option("--disable-pass", flags.disabled_passes, "Leave out an optimisation")
      ->allow_extra_args(false);
}

void AddRunOptions(CLI::App& command, Flags& flags) {
  AddCompileOptions(command, flags);
  command.add_option("arguments", flags.arguments, "A .npy file for each parameter");
  command.add_flag("--random", flags.random, "Make up the arguments that are not given");
  command.add_option("--seed", flags.seed, "The seed of made-up arguments (default: 0)");
}

void AddLayoutOption(CLI::App& command, Flags& flags) {
  command.add_flag("--column-major", flags.column_major,
                   "Lay out all parameters and results with the first axis varying fastest");
}

// For the commands that get their executable from Session::CompileOrLoad().
void AddExecutableOptions(CLI::App& command, Flags& flags) {
  AddLayoutOption(command, flags);
  command.add_flag("--recompile", flags.recompile, "Do not use the code in a saved executable");
}

void AddStorageCommands(CLI::App& app, Flags& flags) {
  CLI::App& replay =
      AddCommand(app, flags, "replay", "Run a snapshot and compare its results", ReplayCommand);
  replay.add_option("snapshot", flags.program, "A .snapshot file from a dump")->required();
  AddDeviceOptions(replay, flags);
  replay
      .add_option("--tolerance", flags.tolerance,
                  "The error allowed, as a part of a result's largest magnitude (default: 1e-4)")
      ->check(CLI::NonNegativeNumber);
  AddCommand(app, flags, "cache", "Show the cache on disk", CacheCommand)
      .add_flag("--clear", flags.clear, "Remove all its entries first");
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Compiles and runs StableHLO programs.", "tenon");
  app.set_version_flag("--version", std::string("tenon ") + tenon_version());
  app.require_subcommand(0, 1);

  AddCommand(app, flags, "devices", "List plugins and their devices", DevicesCommand);
  AddProgramOptions(AddCommand(app, flags, "signature", "Show a program's parameters and results",
                               SignatureCommand),
                    flags);

  CLI::App& compile =
      AddCommand(app, flags, "compile", "Compile a program and report on it", CompileCommand);
  AddCompileOptions(compile, flags);
  AddExecutableOptions(compile, flags);
  compile.add_option("-o,--out", flags.out, "Save the executable to this file");

  CLI::App& run = AddCommand(app, flags, "run", "Run a program", RunCommand);
  AddRunOptions(run, flags);
  AddExecutableOptions(run, flags);
  run.add_option("--out", flags.out, "Write result0.npy... to this folder instead of printing");

  CLI::App& bench =
      AddCommand(app, flags, "bench", "Time compiling and running a program", BenchCommand);
  AddRunOptions(bench, flags);
  AddExecutableOptions(bench, flags);
  bench.add_option("--seconds", flags.seconds, "How long to keep running (default: 1)")
      ->check(CLI::Range(0.0, 86400.0));
  bench.add_flag("--json", flags.json, "Print the figures as JSON");

  CLI::App& aot = AddCommand(app, flags, "aot", "Compile a program into a C library", AotCommand);
  AddCompileOptions(aot, flags);
  AddLayoutOption(aot, flags);
  aot.add_option("--name", flags.name, "The C name of the program")->required();
  aot.add_option("--out", flags.out, "The folder for NAME.h and libNAME.a")->required();

  CLI::App& explain = AddCommand(app, flags, "explain", "Show where a program's time and memory go",
                                 ExplainCommand);
  AddRunOptions(explain, flags);
  explain.preparse_callback([&flags](size_t) { flags.explain = true; });
  explain.add_flag("--measure", flags.measure, "Run the program and time each kernel");
  explain.add_option("--html", flags.html, "Write a page with the graph and a roofline plot");
  explain.add_option("--trace", flags.trace, "Write a trace for Perfetto; implies --measure");
  explain.add_flag("--json", flags.json, "Print the figures as JSON");

  AddStorageCommands(app, flags);

  // It reads its own options, --help included.
  CLI::App& conform = *app.add_subcommand("conform", "Check a plugin against the plugin guide");
  conform.preparse_callback([argv](size_t) { ConformCommand(argv + 1); });

  CLI11_PARSE(app, argc, argv);
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return 1;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
  return 0;
}

}  // namespace
}  // namespace tenon::tools

int main(int argc, char** argv) {
  try {
    return tenon::tools::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("tenon: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenon: %s\n", error.what());
  }
  return 1;
}
