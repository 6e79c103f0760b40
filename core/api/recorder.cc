#include "core/api/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "core/api/dump_folder.h"
#include "core/cache/files.h"
#include "core/runtime/errors.h"
#include "core/runtime/strided_copy.h"

namespace tenon {
namespace {

absl::StatusOr<Literal> Download(const Array& array) {
  const Shape& shape = *array.shape;
  const Shape row_major = {shape.type, shape.dims};
  std::vector<std::byte> bytes(shape.bytes());
  TENON_RETURN_IF_ERROR(array.device->Read(array.binding(), bytes.data()));
  if (shape == row_major) return Literal(row_major, std::move(bytes));
  std::vector<std::byte> rows(bytes.size());
  CopyStrided(shape, bytes.data(), ByteStrides(shape), rows.data(), ByteStrides(row_major));
  return Literal(row_major, std::move(rows));
}

absl::StatusOr<std::vector<Literal>> Download(const ArrayRefs& arrays,
                                              const std::vector<Port>& ports) {
  std::vector<Literal> literals;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (ports[i].shape.type == ElementType::kToken) {  // Any empty array may stand for it.
      literals.emplace_back(ports[i].shape, std::vector<std::byte>());
    } else {
      TENON_ASSIGN_OR_RETURN(literals.emplace_back(), Download(*arrays[i]));
    }
  }
  return literals;
}

// One snapshot, to which each place adds its part. The last writes the file.
class Recording {
 public:
  Recording(store::Snapshot blank, size_t places, std::string folder, int64_t number)
      : snapshot_(std::move(blank)), missing_(places), folder_(std::move(folder)), number_(number) {
    snapshot_.runs.resize(places);
  }

  absl::Status Add(int place, const ArrayRefs& arguments, const ArrayRefs& results) {
    const std::lock_guard lock(mutex_);
    const Signature& signature = snapshot_.program.signature;
    store::RecordedRun& run = snapshot_.runs[place];
    TENON_ASSIGN_OR_RETURN(run.arguments, Download(arguments, signature.parameters));
    TENON_ASSIGN_OR_RETURN(run.results, Download(results, signature.results));
    return --missing_ == 0 ? Write() : absl::OkStatus();
  }

 private:
  absl::Status Write() const {
    TENON_RETURN_IF_ERROR(DumpFolder(folder_).status());
    const std::string path = absl::StrCat(folder_, "/run", number_, ".snapshot");
    store::Encoder encoder = store::EncodeSnapshot(snapshot_);
    return WriteAtomically(AT_FDCWD, absl::StrCat(path, ".", gettid(), ".tmp"), path,
                           encoder.Seal(store::FileKind::kSnapshot));
  }

  std::mutex mutex_;
  store::Snapshot snapshot_;
  size_t missing_;
  const std::string folder_;
  const int64_t number_;
};

// To hold a run's arrays keeps them from being overwritten.
struct Witness {
  std::shared_ptr<Recording> recording;
  int place;
  ArrayRefs arguments;
  ArrayRefs results;

  void operator()() const {
    const absl::Status recorded =
        CatchExceptions([&] { return recording->Add(place, arguments, results); });
    // To fail the run instead would lose its donated arguments.
    if (!recorded.ok()) {
      std::fprintf(stderr, "tenon: no snapshot: %s\n", std::string(recorded.message()).c_str());
    }
  }
};

}  // namespace

void Recorder::Watch(std::span<Execution* const> executions) {
  const int64_t number = run_count_++;
  if (number >= limit_) return;
  const auto recording = std::make_shared<Recording>(blank_, executions.size(), folder_, number);
  for (Execution* execution : executions) {
    execution->on_success =
        Witness{recording, execution->place, execution->arguments, execution->results};
  }
}

}  // namespace tenon
