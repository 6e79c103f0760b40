// Writes the kernels and plans of many programs for several kinds of device, with no plugin's help.
//
//   print_kernels CORPUS OUTPUT    for each program under CORPUS, a file for each device
//   print_kernels --seed CORPUS    adds random programs to a corpus
#include <filesystem>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "conform/corpus/test_program.h"
#include "conform/random/case.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/passes/partition/device_program.h"
#include "core/plan/compile.h"
#include "tools/files.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

struct SampleDevice {
  const char* name;
  Target target;
  bool has_libraries;
};

const SampleDevice kDevices[] = {
    {"avx2",
     {.parallel_units = 2, .vector_bytes = 32, .loop_stop = LoopStop::kByPolling},
     /*has_libraries=*/true},
    {"avx512",
     {.parallel_units = 16, .vector_bytes = 64, .vector_registers = 32, .cache_bytes = 1 << 20},
     /*has_libraries=*/false},
    {"cuda",
     {.parallel_units = 132,
      .cache_bytes = 50 << 20,
      .converts_f16 = true,
      .subgroup_size = 32,
      .max_group_size = 1024,
      .shared_bytes = 48 << 10,
      .loop_stop = LoopStop::kBetweenDispatches},
     /*has_libraries=*/true},
    {"vulkan",
     {.parallel_units = 8,
      .has_f64 = false,
      .subgroup_size = 8,
      .max_group_size = 256,
      .shared_bytes = 32 << 10,
      .max_loop_trips = 65535,
      .loop_stop = LoopStop::kBetweenDispatches},
     /*has_libraries=*/false},
};

PassOptions OptionsFor(const SampleDevice& device) {
  PassOptions options;
  options.calls.find_function = [](const std::string&) { return absl::OkStatus(); };
  if (!device.has_libraries) return options;
  options.calls.offer = [](const TenonClaim&) { return TenonClaimTerms{sizeof(TenonClaimTerms)}; };
  options.calls.ops = device.target.subgroup_size > 0 ? 1 << TENON_CLAIM_DOT : 0;
  return options;
}

// StableHLO's test files hold their inputs as constants, which must not be folded.
absl::StatusOr<Program> Read(absl::string_view text) {
  if (absl::StrContains(text, "check.")) {
    TENON_ASSIGN_OR_RETURN(TestProgram test, ReadTestProgram(text, "program"));
    return std::move(test.program);
  }
  TENON_ASSIGN_OR_RETURN(Program program, ReadProgram(text, "program"));
  if (program.replica_count * program.partition_count == 1) return program;
  return ToDeviceProgram(program);
}

std::string KernelsOf(const Program& program, const SampleDevice& device) {
  const absl::StatusOr<Plan> plan = CompileToPlan(program, device.target, OptionsFor(device));
  if (!plan.ok()) return absl::StrCat("refused: ", plan.status().message(), "\n");
  std::string text = Print(*plan);
  for (const Function& function : plan->functions) absl::StrAppend(&text, "\n", Print(function));
  return text;
}

void PrintFile(const fs::path& file, const fs::path& output) {
  std::vector<Program> programs;
  const std::string content = tools::ReadFile(file);
  for (const absl::string_view part : absl::StrSplit(content, "// -----")) {
    if (absl::StatusOr<Program> program = Read(part); program.ok()) programs.push_back(*program);
  }
  if (programs.empty()) return;
  tools::CreateFolder(output.parent_path());
  for (const SampleDevice& device : kDevices) {
    std::string text;
    for (const Program& program : programs) text += KernelsOf(program, device);
    tools::WriteFileAtomically(absl::StrCat(output.string(), ".", device.name), {text});
  }
}

void PrintCorpus(const fs::path& corpus, const fs::path& output) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(corpus)) {
    if (entry.path().extension() != ".mlir" && entry.path().extension() != ".mlirbc") continue;
    PrintFile(entry.path(), output / entry.path().lexically_relative(corpus));
  }
}

// Most are small, and some are large enough for tiles, tasks and parts.
void AddRandomPrograms(const fs::path& folder) {
  tools::CreateFolder(folder);
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const int64_t elements = seed % 10 == 0 ? 1 << 19 : seed % 2 == 0 ? 1 << 15 : 1 << 10;
    const absl::StatusOr<Case> made = RandomCase(seed, {.max_elements = elements});
    if (!made.ok()) continue;
    tools::WriteFileAtomically(folder / absl::StrCat(seed, ".mlir"), {Print(made->program)});
  }
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: print_kernels CORPUS OUTPUT, or --seed CORPUS");
  if (argv[1] == std::string("--seed")) {
    tenon::test::AddRandomPrograms(std::filesystem::path(argv[2]) / "random");
  } else {
    tenon::test::PrintCorpus(argv[1], argv[2]);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
