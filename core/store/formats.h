// Saved executables and snapshots. Every later release must read what these write today.
#pragma once

#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/store/codec.h"

namespace tenon::store {

// All that it takes to compile a program again, and what compiled it before.
struct Recipe {
  std::string release;
  std::string plugin;
  std::string device;
  std::string target;  // Empty for the device's own.
  bool fast_math = false;
  bool verify_passes = false;
  std::string disabled_passes;
  int replica_count = 1;
  int partition_count = 1;
  bool allow_tf32 = false;
};

struct SavedExecutable {
  Recipe recipe;
  Program program;          // With the layouts that it was compiled for.
  absl::string_view image;  // For DecodeImage(). It points into the file.
};

// An array that a recv got from the host, or else a result of a custom call.
struct ReceivedArray {
  int64_t channel = 0;
  std::string target = {};
  std::string config = {};
  Literal array = {};
};

// One device's part in a run. The arrays are row-major, with every element stored.
struct RecordedRun {
  std::vector<Literal> arguments;
  std::vector<Literal> results;
  std::vector<ReceivedArray> received = {};  // In order.
};

struct Snapshot {
  Recipe recipe;
  Program program;
  std::vector<RecordedRun> runs;  // By place.
};

Encoder EncodeExecutable(const Recipe& recipe, const Program& program, Encoder image);
absl::StatusOr<SavedExecutable> DecodeExecutable(absl::string_view file);

Encoder EncodeSnapshot(const Snapshot& snapshot);
absl::StatusOr<Snapshot> DecodeSnapshot(absl::string_view file);

// The program of a file of either kind. A saved executable also gives its `recipe`.
absl::StatusOr<Program> DecodeProgramOf(absl::string_view file,
                                        std::optional<Recipe>* recipe = nullptr);

}  // namespace tenon::store
