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

// What the recvs of one place get. A long loop could otherwise fill the memory with it.
class Receipts {
 public:
  void Add(const HostTransferStep& step, std::span<void* const> arrays) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Shape& shape = step.shapes[i];
      bytes_ += kBytesOfEach + shape.bytes();
      if (bytes_ > kMaxBytes) return received_.clear();
      const auto* data = static_cast<const std::byte*>(arrays[i]);
      received_.push_back({step.channel, Literal(shape, std::vector(data, data + shape.bytes()))});
    }
  }

  absl::StatusOr<std::vector<store::ReceivedArray>> Release() {
    if (bytes_ <= kMaxBytes) return std::move(received_);
    return absl::ResourceExhaustedError("the run's callbacks gave more than 1 GiB");
  }

 private:
  static constexpr int64_t kMaxBytes = int64_t{1} << 30;
  static constexpr int64_t kBytesOfEach = 256;

  std::vector<store::ReceivedArray> received_;
  int64_t bytes_ = 0;
};

HostTransferHandler KeepingReceipts(HostTransferHandler handler,
                                    std::shared_ptr<Receipts> receipts) {
  return [handler = std::move(handler), receipts = std::move(receipts)](
             const HostTransferStep& step, std::span<void* const> arrays) {
    TENON_RETURN_IF_ERROR(handler(step, arrays));
    if (!step.to_host) receipts->Add(step, arrays);
    return absl::OkStatus();
  };
}

// One snapshot, to which each place adds its part. The last writes the file.
class Recording {
 public:
  Recording(store::Snapshot blank, size_t places, std::string folder, int64_t number)
      : snapshot_(std::move(blank)), missing_(places), folder_(std::move(folder)), number_(number) {
    snapshot_.runs.resize(places);
  }

  absl::Status Add(int place, const ArrayRefs& arguments, const ArrayRefs& results,
                   Receipts& receipts) {
    const std::lock_guard lock(mutex_);
    const Signature& signature = snapshot_.program.signature;
    store::RecordedRun& run = snapshot_.runs[place];
    TENON_ASSIGN_OR_RETURN(run.arguments, Download(arguments, signature.parameters));
    TENON_ASSIGN_OR_RETURN(run.results, Download(results, signature.results));
    TENON_ASSIGN_OR_RETURN(run.received, receipts.Release());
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
  std::shared_ptr<Receipts> receipts;

  void operator()() const {
    const absl::Status recorded =
        CatchExceptions([&] { return recording->Add(place, arguments, results, *receipts); });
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
    const auto receipts = std::make_shared<Receipts>();
    if (execution->executable->receives())
      execution->host_transfer = KeepingReceipts(std::move(execution->host_transfer), receipts);
    execution->on_success =
        Witness{recording, execution->place, execution->arguments, execution->results, receipts};
  }
}

}  // namespace tenon
