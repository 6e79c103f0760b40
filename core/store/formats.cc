#include "core/store/formats.h"

#include <algorithm>

#include "core/ir/collectives.h"
#include "core/store/program_codec.h"

namespace tenon::store {

void Fields(auto& coder, Recipe& recipe) {
  coder(recipe.release, recipe.plugin, recipe.device, recipe.target, recipe.fast_math,
        recipe.verify_passes, recipe.disabled_passes, recipe.replica_count, recipe.partition_count);
  if (coder.version() >= 2) coder(recipe.allow_tf32);
}

void Fields(auto& coder, ReceivedArray& received) {
  coder(received.channel, received.target, received.config, received.array);
}

void Fields(auto& coder, RecordedRun& run) {
  coder(run.arguments, run.results);
  if (coder.version() >= 2) coder(run.received);
}

namespace {

int64_t PlaceCount(const Recipe& recipe) {
  return int64_t{recipe.replica_count} * recipe.partition_count;
}

void TakeRecipeAndProgram(Decoder& decoder, Recipe& recipe, Program& program) {
  decoder(recipe, program);
  decoder.Require(
      recipe.replica_count > 0 && recipe.partition_count > 0 && PlaceCount(recipe) <= kMaxDevices,
      "the number of devices is out of range");
}

bool IsWhole(const Literal& array) { return array.bytes().size() == array.shape().bytes(); }

bool AreWhole(const std::vector<Literal>& arrays, const std::vector<Port>& ports) {
  return std::ranges::equal(arrays, ports, [](const Literal& array, const Port& port) {
    return array.shape().type == port.shape.type && IsWhole(array);
  });
}

}  // namespace

Encoder EncodeExecutable(const Recipe& recipe, const Program& program, Encoder image) {
  Encoder encoder;
  encoder(recipe, program);
  encoder.Nest(std::move(image));
  return encoder;
}

absl::StatusOr<SavedExecutable> DecodeExecutable(absl::string_view file) {
  TENON_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Open(file, FileKind::kExecutable));
  SavedExecutable saved;
  TakeRecipeAndProgram(decoder, saved.recipe, saved.program);
  decoder(saved.image);
  TENON_RETURN_IF_ERROR(decoder.Finish());
  return saved;
}

Encoder EncodeSnapshot(const Snapshot& snapshot) {
  Encoder encoder;
  encoder(snapshot.recipe, snapshot.program, snapshot.runs);
  return encoder;
}

absl::StatusOr<Snapshot> DecodeSnapshot(absl::string_view file) {
  TENON_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Open(file, FileKind::kSnapshot));
  Snapshot snapshot;
  TakeRecipeAndProgram(decoder, snapshot.recipe, snapshot.program);
  decoder(snapshot.runs);
  const Signature& signature = snapshot.program.signature;
  const auto fits = [&](const RecordedRun& run) {
    return AreWhole(run.arguments, signature.parameters) &&
           AreWhole(run.results, signature.results) &&
           std::ranges::all_of(run.received, IsWhole, &ReceivedArray::array);
  };
  decoder.Require(decoder.ok() && snapshot.runs.size() == PlaceCount(snapshot.recipe) &&
                      std::ranges::all_of(snapshot.runs, fits),
                  "the arrays do not fit the program");
  TENON_RETURN_IF_ERROR(decoder.Finish());
  return snapshot;
}

absl::StatusOr<Program> DecodeProgramOf(absl::string_view file, std::optional<Recipe>* recipe) {
  if (KindOf(file) == FileKind::kSnapshot) {
    TENON_ASSIGN_OR_RETURN(Snapshot snapshot, DecodeSnapshot(file));
    return std::move(snapshot.program);
  }
  TENON_ASSIGN_OR_RETURN(SavedExecutable saved, DecodeExecutable(file));
  if (recipe != nullptr) *recipe = std::move(saved.recipe);
  return std::move(saved.program);
}

}  // namespace tenon::store
