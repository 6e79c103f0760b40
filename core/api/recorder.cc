#include "core/api/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "core/api/dump_folder.h"
#include "core/cache/files.h"
#include "core/runtime/errors.h"
#include "core/runtime/memory/strided_copy.h"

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

// What one place gets from its recvs and custom calls, up to a limit: a long loop could otherwise
// fill the memory.
class Receipts {
 public:
  void Add(const HostTransferStep& step, std::span<void* const> arrays) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Shape& shape = step.shapes[i];
      if (!TakeRoom(shape, 0)) continue;
      const auto* data = static_cast<const std::byte*>(arrays[i]);
      received_.push_back({.channel = step.channel,
                           .array = Literal(shape, std::vector(data, data + shape.bytes()))});
    }
  }

  absl::Status Add(const ExternalCall& call, const Device& device,
                   std::span<const TenonBinding> results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape shape = {call.results[i].type, call.results[i].dims};
      if (!TakeRoom(shape, std::ssize(call.config))) continue;
      std::vector<std::byte> bytes(shape.bytes());
      TENON_RETURN_IF_ERROR(device.Read(results[i], bytes.data()));
      received_.push_back({0, call.target, call.config, Literal(shape, std::move(bytes))});
    }
    return absl::OkStatus();
  }

  std::vector<store::ReceivedArray> Release() { return std::move(received_); }

 private:
  // Whether to keep the array. After one that does not fit, none does.
  bool TakeRoom(const Shape& shape, int64_t text_bytes) {
    constexpr int64_t kBytesOfEach = 256;
    if (shape.bytes() == 0 || room_ < 0) return false;
    room_ -= kBytesOfEach + text_bytes + shape.bytes();
    return room_ >= 0;
  }

  std::vector<store::ReceivedArray> received_;
  int64_t room_ = int64_t{1} << 30;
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
    run.received = receipts.Release();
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
struct RecordOnSuccess {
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
    execution->on_call = [receipts, device = execution->executable->device()](
                             const ExternalCall& call, std::span<const TenonBinding> results) {
      return receipts->Add(call, *device, results);
    };
    execution->on_success = RecordOnSuccess{recording, execution->place, execution->arguments,
                                            execution->results, receipts};
  }
}

}  // namespace tenon
