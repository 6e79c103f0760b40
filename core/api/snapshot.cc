// Reading snapshots.
#include "core/api/compile.h"

struct TenonSnapshot {
  explicit TenonSnapshot(tenon::store::Snapshot stored);

  const tenon::store::Recipe recipe;
  const std::vector<tenon::store::RecordedRun> runs;
  const TenonComputation computation;
  const TenonCompileOptions options;
  std::vector<TenonHostArray> arguments;
  std::vector<TenonHostArray> results;
  std::vector<TenonReceivedArray> received;
  TenonSnapshotInfo info = {};
};

using namespace tenon;

namespace {

TenonHostArray HostViewOf(const Literal& array) {
  return {ViewOf(array.shape()), array.bytes().data()};
}

void AppendViews(const std::vector<Literal>& arrays, std::vector<TenonHostArray>& views) {
  for (const Literal& array : arrays) views.push_back(HostViewOf(array));
}

}  // namespace

TenonSnapshot::TenonSnapshot(store::Snapshot stored)
    : recipe(std::move(stored.recipe)),
      runs(std::move(stored.runs)),
      computation(std::move(stored.program)),
      options(OptionsOf(recipe)) {
  for (const store::RecordedRun& run : runs) {
    AppendViews(run.arguments, arguments);
    AppendViews(run.results, results);
    for (const auto& [channel, target, config, array] : run.received)
      received.push_back(
          {&run - runs.data(), channel, target.c_str(), config.c_str(), HostViewOf(array)});
  }
  info = {.struct_size = sizeof info,
          .release = recipe.release.c_str(),
          .plugin = recipe.plugin.c_str(),
          .device_name = recipe.device.c_str(),
          .computation = &computation,
          .options = &options,
          .place_count = runs.size(),
          .arguments = arguments.data(),
          .results = results.data(),
          .received = received.data(),
          .received_count = received.size()};
}

TenonError* tenon_snapshot_read(const void* bytes, size_t size, TenonSnapshot** snapshot) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(snapshot);
    if (size > 0) TENON_REQUIRE_POINTER(bytes);
    TENON_ASSIGN_OR_RETURN(store::Snapshot stored,
                           store::DecodeSnapshot({static_cast<const char*>(bytes), size}));
    *snapshot = new TenonSnapshot(std::move(stored));
    return absl::OkStatus();
  });
}

void tenon_snapshot_destroy(TenonSnapshot* snapshot) { delete snapshot; }

const TenonSnapshotInfo* tenon_snapshot_info(const TenonSnapshot* snapshot) {
  return snapshot != nullptr ? &snapshot->info : nullptr;
}
