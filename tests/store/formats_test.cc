#include "core/store/formats.h"

#include <cstring>

#include "absl/strings/str_join.h"
#include "core/import/read_program.h"
#include "core/ir/builder.h"
#include "core/ir/printer.h"
#include "core/ir/verifier.h"
#include "core/plan/compile.h"
#include "core/store/image_codec.h"
#include "tests/scratch_folder.h"

namespace tenon::store {
namespace {

std::string Fixture(const std::string& path) { return ContentOf(TESTS_FOLDER "/" + path); }

Program Read(const std::string& path) { return ReadProgram(Fixture(path), path, "").value(); }

std::string Sealed(Encoder encoder, FileKind kind) { return absl::StrJoin(encoder.Seal(kind), ""); }

std::string Saved(const Program& program) {
  return Sealed(EncodeExecutable({}, program, {}), FileKind::kExecutable);
}

// Calls `read` with the file changed at each byte of its content in turn, and checksummed again.
template <typename Reader>
void ForEachChange(std::string file, const Reader& read) {
  const size_t end = file.size() - sizeof(Fingerprint);
  for (size_t i = 24; i < end; ++i) {
    for (const char flip : {'\x01', '\x02', '\x7e', '\x80'}) {
      file[i] ^= flip;
      const absl::string_view covered(file.data(), end);
      const Fingerprint checksum = HashPieces({&covered, 1});
      std::memcpy(&file[end], &checksum, sizeof checksum);
      read(file);
      file[i] ^= flip;
    }
  }
}

TEST(Formats, LoseNothingOfAProgram) {
  for (const char* path :
       {"import/data/ops.mlir", "partition/data/transformer.mlirbc", "partition/data/nested.mlirbc",
        "store/data/step.mlir", "store/data/call.mlir"}) {
    const Program program = Read(path);
    const Program again = DecodeProgramOf(Saved(program)).value();
    EXPECT_EQ(FingerprintOf(again), FingerprintOf(program)) << path;
    EXPECT_EQ(again.signature, program.signature) << path;
    EXPECT_EQ(Print(again, {.locations = true}), Print(program, {.locations = true})) << path;
  }
}

TEST(Formats, ReadVersion1) {
  const Program program = Read("store/data/step.mlir");
  const std::string file = Fixture("store/data/step.1.executable");
  const SavedExecutable saved = DecodeExecutable(file).value();
  EXPECT_EQ(Print(saved.program), Print(program));
  EXPECT_EQ(saved.recipe.release, "0.1.0");
  EXPECT_EQ(saved.recipe.disabled_passes, "fuse-rows");
  EXPECT_FALSE(saved.recipe.allow_tf32);

  const Snapshot snapshot = DecodeSnapshot(Fixture("store/data/step.1.snapshot")).value();
  EXPECT_EQ(Print(snapshot.program), Print(program));
  EXPECT_EQ(snapshot.recipe.plugin, "cpu");
  EXPECT_EQ(snapshot.runs[0].arguments[0].DoubleAt(5), 5);
  EXPECT_EQ(snapshot.runs[0].results[2].BitsAt(0), 0x7FC01234);
}

TEST(Formats, KeepTheAliasesAndLayoutsOfVersion1) {
  const Program program = DecodeProgramOf(Fixture("store/data/call.1.executable")).value();
  EXPECT_EQ(Print(program), Print(Read("store/data/call.mlir")));
  const Attributes& call = program.main->results[0].op->attrs;
  EXPECT_EQ(call.Ints(Attr::kAliases), (Dims{1, 1}));
  EXPECT_EQ(call.Ints(Attr::kOperandLayouts), (Dims{0, 1, 1, 2, 0}));
  EXPECT_EQ(call.Ints(Attr::kResultLayouts), (Dims{1, 0, 1, 2, 0}));
}

TEST(Formats, ReadVersion2) {
  const std::string file = Fixture("store/data/step.2.executable");
  const SavedExecutable saved = DecodeExecutable(file).value();
  EXPECT_EQ(Print(saved.program), Print(Read("store/data/step.mlir")));
  EXPECT_TRUE(saved.recipe.allow_tf32);
}

// A release that renames an op, an attribute or a pass must translate what older files call it.
TEST(Formats, KnowTheNamesOfVersion1) {
  EXPECT_EQ(DecodeProgramOf(Fixture("store/data/ops.1.executable")).status(), absl::OkStatus());
  const PassOptions options = {.disabled_passes = {"combine-all-reduces", "fold-transposes",
                                                   "optimize-loops", "fuse-outputs", "fuse-rows"}};
  EXPECT_EQ(CompileToPlan(Read("store/data/step.mlir"), {}, options).status(), absl::OkStatus());
}

TEST(Formats, SayWhyAFileIsRefused) {
  const std::string file = Saved(Read("store/data/step.mlir"));
  const auto expect = [](const std::string& bytes, const char* cause) {
    const std::string message(DecodeExecutable(bytes).status().message());
    EXPECT_NE(message.find(cause), std::string::npos) << message;
  };
  expect("func.func", "not a saved executable");
  for (size_t size = 9; size < file.size(); ++size) expect(file.substr(0, size), "cut short");
  expect(file + "\n", "too long");
  expect(std::string(file).replace(100, 4, "oops"), "checksum");
  expect(std::string(file).replace(12, 1, "\x03"), "format 3");
}

TEST(Formats, RefuseCallsThatNestTooDeeply) {
  Program program;
  for (int depth = 0; depth < 300; ++depth) {
    Builder builder;
    Values x = {builder.Parameter({ElementType::kF32})};
    if (program.main)
      x = builder.Add({.opcode = Opcode::kCall, .operands = x, .regions = {program.main}});
    program.main = builder.Finish(x).value();
  }
  EXPECT_EQ(DecodeProgramOf(Saved(program)).status().message(),
            "it is malformed: regions and calls nest deeper than the limit of 200 levels");
}

TEST(Formats, GiveASoundProgramOrNone) {
  int refused = 0;
  ForEachChange(Fixture("store/data/step.1.snapshot"), [&](const std::string& file) {
    const absl::StatusOr<Snapshot> snapshot = DecodeSnapshot(file);
    refused += snapshot.ok() ? 0 : 1;
    EXPECT_TRUE(!snapshot.ok() || Verify(*snapshot->program.main).ok());
  });
  EXPECT_GT(refused, 1000);
}

TEST(Formats, GiveAPlanWithinItsMemoryOrNone) {
  const Program program = Read("store/data/step.mlir");
  const Image image = {CompileToPlan(program, {}, {}).value(), "code", 3};
  const std::string file = Sealed(EncodeImage(image, {1, 2}, program), FileKind::kCacheEntry);
  const auto decode = [&](const std::string& bytes, Fingerprint key = {1, 2}) {
    return DecodeImage(Decoder::Open(bytes, FileKind::kCacheEntry).value(), key, program);
  };
  EXPECT_EQ(Sealed(EncodeImage(decode(file).value(), {1, 2}, program), FileKind::kCacheEntry),
            file);
  EXPECT_FALSE(decode(file, {1, 3}).ok());
  ForEachChange(file, [&](const std::string& bytes) {
    const absl::StatusOr<Image> changed = decode(bytes);
    if (!changed.ok()) return;
    for (const Slot& slot : changed->plan.slots) {
      if (slot.space != Slot::Space::kArena) continue;
      EXPECT_LE(slot.offset + slot.size, changed->plan.arena_bytes);
    }
  });
}

}  // namespace
}  // namespace tenon::store
