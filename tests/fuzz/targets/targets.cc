#include "tests/fuzz/targets/targets.h"

#include <cstdio>
#include <cstdlib>
#include <protozero/pbf_writer.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bindings/pjrt/compile_options.h"
#include "bindings/pjrt/error.h"
#include "core/import/read_program.h"
#include "core/ir/printer.h"
#include "core/ir/verifier.h"
#include "core/plan/compile.h"
#include "core/store/formats.h"
#include "core/store/image_codec.h"
#include "tools/files.h"
#include "tools/npy.h"

namespace tenon::fuzz {
namespace {

using Seeds = std::vector<std::string>;

std::string Own(const std::string& path) { return tools::ReadFile(SOURCE_FOLDER "/" + path); }

bool IsSound(const Program& program) {
  if (const absl::Status status = Verify(*program.main); !status.ok()) {
    std::fputs(status.ToString().c_str(), stderr);
    std::abort();
  }
  return !FingerprintOf(program).ToHex().empty() &&
         !Print(program, {.locations = true, .max_constant_elements = 64}).empty();
}

// Its second parameter is given a size, in case it is dynamic.
bool ReadSource(const std::string& bytes) {
  const absl::StatusOr<Program> program = ReadProgram(bytes, "input", {}, {{1, {3}}});
  return program.ok() && IsSound(*program);
}

// The inputs of these files' readers are their content alone, since no mutation keeps a checksum.
constexpr size_t kHeaderBytes = 24;

template <typename T>
absl::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string FileOf(store::Encoder encoder, store::FileKind kind) {
  return absl::StrJoin(encoder.Seal(kind), "");
}

std::string Sealed(const std::string& content, store::FileKind kind) {
  const uint64_t size = content.size();
  const std::string file =
      absl::StrCat(FileOf({}, kind).substr(0, kHeaderBytes - sizeof size), BytesOf(size), content);
  const std::vector<absl::string_view> pieces = {file};
  return absl::StrCat(file, BytesOf(HashPieces(pieces)));
}

std::string Unsealed(const std::string& file) {
  return file.substr(kHeaderBytes, file.size() - kHeaderBytes - sizeof(Fingerprint));
}

bool ReadExecutable(const std::string& content) {
  const auto saved = store::DecodeExecutable(Sealed(content, store::FileKind::kExecutable));
  return saved.ok() && IsSound(saved->program);
}

bool ReadSnapshot(const std::string& content) {
  const auto snapshot = store::DecodeSnapshot(Sealed(content, store::FileKind::kSnapshot));
  return snapshot.ok() && IsSound(snapshot->program);
}

Seeds Snapshots() {
  const store::Snapshot snapshot = *store::DecodeSnapshot(Own("tests/store/data/step.1.snapshot"));
  return {Unsealed(FileOf(store::EncodeSnapshot(snapshot), store::FileKind::kSnapshot))};
}

const Program& CachedProgram() {
  static const Program kProgram = *ReadProgram(Own("tests/fuzz/seeds/loop.mlir"), "loop");
  return kProgram;
}

bool ReadCacheEntry(const std::string& content) {
  return store::DecodeImage(store::Decoder(content), {}, CachedProgram()).ok();
}

Seeds CacheEntries() {
  Image image = {.plan = *CompileToPlan(CachedProgram(), {}, {}), .code = "code"};
  image.kernel_count = std::ssize(image.plan.functions);
  image.plan.functions.clear();
  return {Unsealed(
      FileOf(store::EncodeImage(image, {}, CachedProgram()), store::FileKind::kCacheEntry))};
}

// For the readers that throw.
template <auto kRead, typename Refusal>
bool Catching(const std::string& bytes) {
  try {
    kRead(bytes);
  } catch (const Refusal&) {
    return false;
  }
  return true;
}

void ReadNpy(const std::string& bytes) { tools::ParseNpy(bytes, TENON_TYPE_BF16); }

Seeds NpyFiles() {
  Seeds seeds;
  const int64_t dims[] = {2, 3};
  for (const int32_t type : {TENON_TYPE_BOOL, TENON_TYPE_BF16, TENON_TYPE_C64}) {
    const tools::HostArray array = tools::HostArray::Zeros({type, 2, dims});
    seeds.push_back(tools::NpyHeader(array) + array.bytes);
  }
  return seeds;
}

// Two replicas on devices 1 and 0, with tenon_fast_math. The numbers are XLA's fields.
Seeds CompileOptions() {
  std::string bytes;
  protozero::pbf_writer options(bytes);
  {
    protozero::pbf_writer build(options, 3);
    build.add_int64(4, 2);
    protozero::pbf_writer assignment(build, 9);
    const int64_t devices[] = {1, 0};
    protozero::pbf_writer(assignment, 3)
        .add_packed_int64(1, std::begin(devices), std::end(devices));
  }
  {
    protozero::pbf_writer entry(options, 7);
    entry.add_string(1, "tenon_fast_math");
    protozero::pbf_writer(entry, 2).add_bool(2, true);
  }
  return {bytes};
}

constexpr Target kTargets[] = {
    {"text", ReadSource,
     [] {
       return Seeds{Own("tests/import/data/ops.mlir"), Own("tests/fuzz/seeds/loop.mlir"),
                    Own("tests/fuzz/seeds/dynamic.mlir"), Own("tests/fuzz/seeds/sizes.mlir"),
                    Own("samples/programs/softmax.mlir")};
     }},
    {"bytecode", ReadSource,
     [] {
       return Seeds{Own("tests/import/data/ops.1.0.0.mlirbc"),
                    Own("tests/import/data/ops.1.15.0.mlirbc"),
                    Own("tests/partition/data/nested.mlirbc")};
     }},
    {"hlo", ReadSource, [] { return Seeds{Own("tests/fuzz/seeds/ops.hlo")}; }},
    {"npy", Catching<ReadNpy, std::runtime_error>, NpyFiles},
    {"snapshot", ReadSnapshot, Snapshots},
    {"executable", ReadExecutable,
     [] { return Seeds{Unsealed(Own("tests/store/data/step.2.executable"))}; }},
    {"cache", ReadCacheEntry, CacheEntries},
    {"options", Catching<pjrt::ParseCompileOptions, pjrt::Error>, CompileOptions},
};

}  // namespace

std::span<const Target> Targets() { return kTargets; }

}  // namespace tenon::fuzz
