#include "core/runtime/collectives/cluster.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/runtime/errors.h"

namespace tenon {
namespace {

constexpr int kMaxClusterDevices = 1 << 20;

}  // namespace

Cluster::Cluster(std::shared_ptr<const Backend> backend, std::chrono::milliseconds timeout)
    : backend_(std::move(backend)),
      timeout_(timeout),
      first_ids_{0, static_cast<int>(backend_->devices().size())} {}

absl::Status Cluster::Join(int process, int process_count, const TenonStore& store) {
  if (store_.put != nullptr) {
    return absl::FailedPreconditionError("a client can try to join only once");
  }
  if (process < 0 || process >= process_count) {
    return InvalidArgument("there is no process ", process, " among ", process_count);
  }
  store_ = store;
  const std::string plugin = backend_->plugin().file.name + " ";
  TENON_RETURN_IF_ERROR(
      Put(absl::StrCat("process/", process), absl::StrCat(plugin, device_count())));
  std::vector<int> first_ids = {0};
  for (int other = 0; other < process_count; ++other) {
    const absl::StatusOr<std::string> entry = Get(absl::StrCat("process/", other), timeout_);
    TENON_RETURN_IF_ERROR(
        Annotate(absl::StrCat("process ", other, " did not join"), entry.status()));
    absl::string_view text = *entry;
    int count = 0;
    if (!absl::ConsumePrefix(&text, plugin) || !absl::SimpleAtoi(text, &count) || count < 1 ||
        count > kMaxClusterDevices - first_ids.back()) {
      return InvalidArgument("expected plugin ", plugin, "and a count of devices from process ",
                             other, ", got \"", *entry, "\"");
    }
    first_ids.push_back(first_ids.back() + count);
  }
  process_ = process;
  first_ids_ = std::move(first_ids);
  return absl::OkStatus();
}

int Cluster::ProcessOf(int global_id) const {
  return static_cast<int>(std::ranges::upper_bound(first_ids_, global_id) - first_ids_.begin()) - 1;
}

absl::Status Cluster::Put(const std::string& key, absl::string_view value) const {
  return ToStatus(store_.put(store_.context, ("tenon/" + key).c_str(), value.data(), value.size()));
}

absl::StatusOr<std::string> Cluster::Get(const std::string& key,
                                         std::chrono::milliseconds timeout) const {
  absl::StatusOr<std::string> value = absl::DataLossError("the store gave no value for " + key);
  const auto take = [](void* taker, const void* bytes, size_t size) {
    *static_cast<absl::StatusOr<std::string>*>(taker) =
        std::string(static_cast<const char*>(bytes), size);
  };
  TENON_RETURN_IF_ERROR(ToStatus(store_.get(store_.context, ("tenon/" + key).c_str(),
                                            static_cast<int32_t>(timeout.count()), take, &value)));
  return value;
}

const TenonCollectivesExtension* Cluster::collectives() {
  std::call_once(found_collectives_, [&] { collectives_ = backend_->FindCollectives(); });
  return collectives_ ? &*collectives_ : nullptr;
}

std::shared_ptr<TenonCommunicator> Cluster::FindCommunicator(const GlobalIds& group,
                                                             int global_id) {
  const std::lock_guard lock(mutex_);
  return communicators_[group][global_id];
}

std::shared_ptr<TenonCommunicator> Cluster::KeepCommunicator(const GlobalIds& group, int global_id,
                                                             TenonCommunicator* communicator) {
  const std::shared_ptr<TenonCommunicator> kept(
      communicator, [backend = backend_, extension = collectives_](TenonCommunicator* ended) {
        if (!backend->owning_process().is_inherited())
          extension->disconnect(backend->handle(), ended);
      });
  const std::lock_guard lock(mutex_);
  return communicators_[group][global_id] = kept;
}

void Cluster::DropCommunicators(const GlobalIds& group) {
  std::unique_lock lock(mutex_);
  const auto dropped = communicators_.extract(group);
  lock.unlock();  // Disconnecting takes time.
}

}  // namespace tenon
