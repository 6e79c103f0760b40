// What the C API's opaque handles hold.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "core/api/boundary.h"
#include "core/api/custom_calls.h"
#include "core/api/image_cache.h"
#include "core/api/phase_timer.h"
#include "core/api/recorder.h"
#include "core/api/signature_view.h"
#include "core/cache/compilation_cache.h"
#include "core/plan/source_map.h"
#include "core/runtime/collectives/launcher.h"
#include "core/runtime/execution/executable.h"
#include "core/runtime/execution/feeds.h"
#include "core/runtime/memory/array.h"

struct TenonClient {
  std::shared_ptr<const tenon::Backend> backend;
  std::vector<std::shared_ptr<tenon::Device>> devices;
  TenonPluginInfo plugin;
  tenon::CompilationCache cache;
  std::shared_ptr<tenon::Launcher> launcher;
  tenon::ImageCache images;
  int64_t snapshots_per_executable;
};

struct TenonEvent {
  std::shared_ptr<tenon::Event> event;
  bool writes_to_host = false;
};

struct TenonBuffer {
 public:
  explicit TenonBuffer(tenon::ArrayRef array)
      : shape_(array->shape),
        shape_view_(tenon::ViewOf(*shape_)),
        device_(array->device->index()),
        array_(std::move(array)) {}

  const tenon::Shape& shape() const { return *shape_; }
  const TenonShape* shape_view() const { return &shape_view_; }
  int device() const { return device_; }

  // Fails once the buffer is deleted.
  absl::StatusOr<tenon::ArrayRef> array() const;
  bool is_deleted() const;
  void Delete();

 private:
  const std::shared_ptr<const tenon::Shape> shape_;
  const TenonShape shape_view_;
  const int device_;
  mutable std::mutex mutex_;
  tenon::ArrayRef array_;
};

struct TenonComputation {
  explicit TenonComputation(tenon::Program source)
      : program(std::move(source)), signature(std::make_shared<tenon::SignatureView>(program)) {}

  const tenon::Program program;
  const std::shared_ptr<const tenon::SignatureView> signature;
  std::optional<tenon::store::Recipe> recipe;  // Of the saved executable that it was read from.
  tenon::PhaseTimer phases;                    // The time that it took to read.
  size_t source_bytes = 0;
  mutable std::mutex text_mutex;
  mutable std::string text;  // Printed on demand.
};

struct TenonAssignment {
  explicit TenonAssignment(tenon::Assignment given)
      : value(std::move(given)), text(value.ToString()) {}

  const tenon::Assignment value;
  const std::string text;
};

// Programs that differ only in names share an Executable, but not a signature or sources.
struct TenonExecutable {
  using Copies = tenon::Executable::Copies;

  // All copies are alike but for their devices.
  const tenon::Executable& any() const { return *copies->front(); }

  TenonAssignment assignment;
  std::shared_ptr<tenon::Launcher> launcher;
  std::shared_ptr<const tenon::SignatureView> signature = {};
  std::string fingerprint = {};
  std::shared_ptr<const Copies> copies = {};  // For the places of this process, or else just one.
  std::vector<int> copy_at = {};              // By place; -1 for those of other processes.
  std::shared_ptr<std::vector<tenon::Feeds>> feeds = {};  // By replica, if the program has any.
  std::shared_ptr<tenon::Recorder> recorder = {};         // If it has a dump.
  std::shared_ptr<const tenon::SourceMap> sources = {};
  TenonExecutableInfo info = {};

  // For saving it.
  tenon::store::Recipe recipe = {};
  tenon::Fingerprint program_fingerprint = {};
  tenon::Fingerprint image_key = {};
  tenon::SplitAnswers split_answers = {};
};

namespace tenon {

absl::StatusOr<std::shared_ptr<Device>> FindDevice(const TenonClient* client, int32_t device);

}  // namespace tenon
