#include "core/runtime/collectives/plugin_collectives.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <list>

#include "absl/strings/str_join.h"
#include "core/runtime/cancellation.h"
#include "core/runtime/errors.h"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using Agreement = Rendezvous::Agreement;
using std::chrono::milliseconds;

// The store can only be asked to wait for a key, so looking for a failure costs this much if there
// is none.
constexpr milliseconds kTimeToFindCause{200};
constexpr milliseconds kGlance{50};
constexpr milliseconds kTimeBetweenGlances{500};

bool SpansProcesses(const Rendezvous& rendezvous, const Dims& group) {
  return !std::ranges::all_of(group, [&](int64_t place) { return rendezvous.IsLocal(place); });
}

// The run's failure, in this process or in one that the group reaches.
absl::Status FindFailure(const Rendezvous& rendezvous, const Dims& group, milliseconds wait) {
  if (!rendezvous.failure().ok() || !SpansProcesses(rendezvous, group)) return rendezvous.failure();
  const auto cause = rendezvous.cluster().Get(rendezvous.name() + "/failure", wait);
  return cause.ok() ? absl::AbortedError(*cause) : absl::OkStatus();
}

// One call of the extension, and the services that it gets.
class Call {
 public:
  Call(Rendezvous& rendezvous, const Membership& member)
      : rendezvous_(rendezvous),
        member_(member),
        deadline_(Clock::now() + rendezvous.cluster().timeout()) {}

  const TenonPeers* peers() const { return &peers_; }

  // The plugin's error is often only the effect of a cause that core knows.
  absl::Status Explain(TenonError* error) const {
    absl::Status status = ToStatus(error);
    if (status.ok()) return status;
    TENON_RETURN_IF_ERROR(cause_of_abort());
    if (run_.is_cancelled()) return Cancellation();
    const Cluster& cluster = rendezvous_.cluster();
    const bool is_late = is_queued_ ? absl::IsDeadlineExceeded(status) : Clock::now() >= deadline_;
    TENON_RETURN_IF_ERROR(FindFailure(rendezvous_, member_.group, kTimeToFindCause));
    std::vector<std::string> others;
    for (const int32_t id : GlobalIdsOf(rendezvous_, member_.group)) {
      if (!cluster.IsLocal(id))
        others.push_back(absl::StrCat("device ", id, " of process ", cluster.ProcessOf(id)));
    }
    const std::string who = others.empty() ? "a device" : absl::StrJoin(others, " or ");
    const absl::Status& detail = store_status_.ok() ? status : store_status_;
    if (!is_late) return Annotate("cannot communicate with " + who, detail);
    return absl::DeadlineExceededError(absl::StrCat(who, " did not arrive within ",
                                                    cluster.timeout().count(),
                                                    " ms (option timeout_ms): ", detail.message()));
  }

  // From now on the plugin keeps the time, since only it knows when the device gets there.
  void MarkAsQueued() { is_queued_ = true; }

  absl::Status cause_of_abort() const {
    const std::lock_guard lock(mutex_);
    return cause_of_abort_;
  }

 private:
  std::string Key(const char* key) const {
    return absl::StrCat(rendezvous_.name(), "/", absl::StrJoin(member_.group, ","), "/", key);
  }

  absl::Status Put(const char* key, absl::string_view value) const {
    if (SpansProcesses(rendezvous_, member_.group))
      return rendezvous_.cluster().Put(Key(key), value);
    for (const int64_t place : member_.group) rendezvous_.Post(place, Key(key), std::string(value));
    return absl::OkStatus();
  }

  // A device that has failed never writes its key, so this waits in parts.
  absl::StatusOr<std::string> GetFromStore(const std::string& key) const {
    while (true) {
      const Clock::time_point start = Clock::now();
      const milliseconds wait = std::clamp(std::chrono::ceil<milliseconds>(deadline_ - start),
                                           kGlance, kTimeBetweenGlances);
      absl::StatusOr<std::string> value = rendezvous_.cluster().Get(key, wait);
      // A store may give any code when the time is over.
      const bool has_waited = Clock::now() - start > wait / 2;
      if (value.ok() || !has_waited || start + wait >= deadline_) return value;
      if (run_.is_cancelled()) return Cancellation();
      TENON_RETURN_IF_ERROR(FindFailure(rendezvous_, member_.group, kGlance));
    }
  }

  absl::Status Get(const char* key) {
    // Who is to write it is not known, so this waits as if for the device itself.
    TENON_ASSIGN_OR_RETURN(answers_.emplace_back(),
                           SpansProcesses(rendezvous_, member_.group)
                               ? GetFromStore(Key(key))
                               : rendezvous_.Receive(member_.place(), Key(key), member_.place()));
    return absl::OkStatus();
  }

  static int32_t ShouldStop(void* context) {
    const Call& call = *static_cast<Call*>(context);
    return call.run_.is_cancelled() || !call.rendezvous_.failure().ok() ||
           (!call.is_queued_ && Clock::now() >= call.deadline_);
  }

  static void WillAbort(void* context, TenonError* error) {
    Call& call = *static_cast<Call*>(context);
    const absl::Status cause = CatchExceptions([&] { return call.Explain(error); });
    const std::lock_guard lock(call.mutex_);
    call.cause_of_abort_ = cause;
    Attempt([&] { call.rendezvous_.Fail(call.member_.place(), cause).IgnoreError(); });
  }

  static int32_t PutForPlugin(void* context, const char* key, const void* value, size_t size) {
    Call& call = *static_cast<Call*>(context);
    call.store_status_.Update(
        CatchExceptions([&] { return call.Put(key, {static_cast<const char*>(value), size}); }));
    return call.store_status_.ok();
  }

  static const void* GetForPlugin(void* context, const char* key, size_t* size) {
    Call& call = *static_cast<Call*>(context);
    call.store_status_.Update(CatchExceptions([&] { return call.Get(key); }));
    if (!call.store_status_.ok()) return nullptr;
    *size = call.answers_.back().size();
    return call.answers_.back().data();
  }

  Rendezvous& rendezvous_;
  const Membership& member_;
  const Event& run_ = CurrentWork::done();
  const Clock::time_point deadline_;
  const TenonPeers peers_ = {
      sizeof peers_, this,
      ShouldStop,    static_cast<int32_t>(rendezvous_.cluster().timeout().count()),
      PutForPlugin,  GetForPlugin,
      WillAbort};
  std::list<std::string> answers_;
  absl::Status store_status_;
  std::atomic<bool> is_queued_ = false;
  mutable std::mutex mutex_;
  absl::Status cause_of_abort_;
};

class QueuedCall final : public QueuedCollective {
 public:
  QueuedCall(Rendezvous& rendezvous, Membership member,
             std::shared_ptr<TenonCommunicator> communicator, const std::string& origin)
      : rendezvous_(rendezvous),
        member_(std::move(member)),
        communicator_(std::move(communicator)),
        origin_(origin),
        call_(rendezvous, member_) {}

  absl::StatusOr<TenonFence*> Enqueue(const TenonCollective& collective) {
    Cluster& cluster = rendezvous_.cluster();
    TenonFence* fence = nullptr;
    TENON_RETURN_IF_ERROR(call_.Explain(cluster.collectives()->enqueue(
        cluster.backend().handle(), communicator_.get(), &collective, call_.peers(), &fence)));
    call_.MarkAsQueued();
    return fence;
  }

  const TenonCommunicator* communicator() const override { return communicator_.get(); }

  // A device that has aborted an earlier collective may have sent this one anything.
  absl::Status Finish(const absl::Status& waited) override {
    absl::Status status = call_.cause_of_abort();
    status.Update(waited);
    status.Update(rendezvous_.failure());
    if (status.ok()) return status;
    status = Annotate(origin_, status);
    rendezvous_.Fail(member_.place(), status).IgnoreError();  // Which ends the later ones too.
    return status;
  }

 private:
  Rendezvous& rendezvous_;
  const Membership member_;
  const std::shared_ptr<TenonCommunicator> communicator_;
  const std::string& origin_;
  Call call_;
};

absl::StatusOr<std::shared_ptr<TenonCommunicator>> Connect(Rendezvous& rendezvous,
                                                           const Membership& member,
                                                           const Cluster::GlobalIds& ids) {
  Cluster& cluster = rendezvous.cluster();
  const int32_t id = ids[member.rank];
  if (auto kept = cluster.FindCommunicator(ids, id)) return kept;
  // Those that have given up leave addresses in the store, at which a library would wait for them.
  TENON_RETURN_IF_ERROR(FindFailure(rendezvous, member.group, kGlance));
  Call call(rendezvous, member);
  TenonCommunicator* communicator = nullptr;
  TENON_RETURN_IF_ERROR(call.Explain(cluster.collectives()->connect(
      cluster.backend().handle(), cluster.LocalIndex(id), member.rank,
      static_cast<int32_t>(ids.size()), call.peers(), &communicator)));
  return cluster.KeepCommunicator(ids, id, communicator);
}

absl::Status Run(Rendezvous& rendezvous, const Membership& member, TenonCommunicator* communicator,
                 const TenonCollective& collective) {
  Cluster& cluster = rendezvous.cluster();
  Call call(rendezvous, member);
  return call.Explain(cluster.collectives()->run(cluster.backend().handle(), communicator,
                                                 &collective, call.peers()));
}

// Whether the data decides which collectives the steps run. `is_optional` says so of the steps.
bool CanDiverge(const Steps& steps, bool is_optional = false) {
  return std::ranges::any_of(steps, [&](const Step& step) {
    if (const auto* loop = std::get_if<LoopStep>(&step.action)) {
      return CanDiverge(loop->condition, true) ||
             CanDiverge(loop->body, is_optional || !loop->trip_count);
    }
    if (const auto* branch = std::get_if<BranchStep>(&step.action)) {
      return std::ranges::any_of(branch->branches,
                                 [](const Steps& arm) { return CanDiverge(arm, true); });
    }
    return is_optional && std::holds_alternative<CollectiveStep>(step.action);
  });
}

// What a device means to do.
struct Intent {
  std::array<char, 255> text = {};  // A hash of all of it, and as many words as fit.
  bool can_diverge = true;
};

// The first of a run speaks of all its collectives, and any later one of the next alone.
Intent IntentOf(const Rendezvous& rendezvous, const Executable& executable,
                const std::string& terms, Agreement known) {
  Intent intent;
  std::string text = absl::StrCat(terms, " in ", rendezvous.name());
  if (known == Agreement::kUnknown) {
    intent.can_diverge = CanDiverge(executable.plan().steps);
    text += ", which has";
    for (const CollectiveStep* step : executable.collectives())
      absl::StrAppend(&text, " ", step->terms, ";");
  }
  std::snprintf(intent.text.data(), intent.text.size(), "#%zx: %s", std::hash<std::string>()(text),
                text.c_str());
  return intent;
}

// Libraries hang, abort or give wrong answers if ranks differ, so each run begins by comparing
// them. If they may take different paths, so does each collective.
absl::StatusOr<Agreement> Compare(Rendezvous& rendezvous, Device& device, const Membership& member,
                                  TenonCommunicator* communicator, const Intent& own) {
  std::vector<Intent> all(member.group.size());
  const uint64_t size = all.size() * sizeof own;
  TENON_ASSIGN_OR_RETURN(const Allocation memory,
                         device.memory().Allocate(static_cast<int64_t>(sizeof own + size)));
  const TenonCollective gather = {.struct_size = sizeof gather,
                                  .kind = TENON_COLLECTIVE_ALL_GATHER,
                                  .source = {memory.get(), 0, sizeof own},
                                  .destination = {memory.get(), sizeof own, size}};
  TENON_RETURN_IF_ERROR(device.Write(&own, gather.source));
  TENON_RETURN_IF_ERROR(Run(rendezvous, member, communicator, gather));
  TENON_RETURN_IF_ERROR(device.Read(gather.destination, all.data()));
  for (size_t rank = 0; rank < all.size(); ++rank) {
    auto& other = all[rank].text;
    if (other == own.text) continue;
    other.back() = '\0';
    return InvalidArgument("devices disagree: ", rendezvous.Describe(member.place()), " runs ",
                           own.text.data(), ", but ", rendezvous.Describe(member.group[rank]),
                           " runs ", other.data());
  }
  return std::ranges::any_of(all, &Intent::can_diverge) ? Agreement::kSoFar : Agreement::kForTheRun;
}

}  // namespace

Cluster::GlobalIds GlobalIdsOf(const Rendezvous& rendezvous, const Dims& places) {
  Cluster::GlobalIds ids;
  for (const int64_t place : places) ids.push_back(rendezvous.assignment().devices[place]);
  return ids;
}

absl::Status CheckDevices(const Rendezvous& rendezvous, const Dims& places) {
  Cluster& cluster = rendezvous.cluster();
  const auto check = cluster.collectives()->check_devices;
  if (check == nullptr) return absl::OkStatus();
  std::vector<int32_t> devices = GlobalIdsOf(rendezvous, places);
  for (int32_t& device : devices) device = cluster.LocalIndex(device);
  return ToStatus(check(cluster.backend().handle(), devices.data(), devices.size()));
}

absl::Status RunInPlugin(Rendezvous& rendezvous, const Executable& executable,
                         const Membership& member, const CollectiveStep& step,
                         const TenonCollective& collective, const EarlierWork& earlier) {
  const Cluster::GlobalIds ids = GlobalIdsOf(rendezvous, member.group);
  const bool spans_processes = SpansProcesses(rendezvous, member.group);
  Agreement& known = rendezvous.AgreementOf(member.place(), ids);
  const bool must_compare = spans_processes && known != Agreement::kForTheRun;
  const bool can_queue = rendezvous.cluster().collectives()->enqueue != nullptr;
  const bool must_connect = !rendezvous.cluster().FindCommunicator(ids, ids[member.rank]);
  if (must_compare || must_connect || !can_queue) TENON_RETURN_IF_ERROR(earlier.drain());
  TENON_ASSIGN_OR_RETURN(const auto communicator, Connect(rendezvous, member, ids));
  if (must_compare) {
    TENON_ASSIGN_OR_RETURN(known,
                           Compare(rendezvous, *executable.device(), member, communicator.get(),
                                   IntentOf(rendezvous, executable, step.terms, known)));
  }
  if (!can_queue) return Run(rendezvous, member, communicator.get(), collective);
  // Another process would not learn in time that what it gets stems from an aborted collective.
  if (spans_processes) TENON_RETURN_IF_ERROR(earlier.issued.WaitForCollectives(communicator.get()));
  earlier.issued.MakeRoom();
  auto call = std::make_unique<QueuedCall>(rendezvous, member, communicator, step.origin);
  TENON_ASSIGN_OR_RETURN(TenonFence* const fence, call->Enqueue(collective));
  earlier.issued.Add(fence, std::move(call));
  return absl::OkStatus();
}

// The store refuses all causes but the first, or may itself be gone.
void PublishFailure(const Rendezvous& rendezvous, const absl::Status& failure) {
  if (rendezvous.name().empty()) return;
  rendezvous.cluster().Put(rendezvous.name() + "/failure", failure.message()).IgnoreError();
}

}  // namespace tenon
