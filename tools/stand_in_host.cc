#include "stand_in_host.h"

#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include "cpp_api/tenon_error.h"
#include "host_array.h"

namespace tenon::tools {
namespace {

TenonError* Discard(void*, int64_t, const TenonShape*, void* const*, size_t) { return nullptr; }

std::span<const TenonReceivedArray> ReceivedIn(const TenonSnapshotInfo* snapshot) {
  if (snapshot == nullptr) return {};
  return {snapshot->received, snapshot->received_count};
}

}  // namespace

StandInHost::StandInHost(const TenonSnapshotInfo* snapshot, int64_t place)
    : options_{.struct_size = sizeof options_, .send = Discard, .context = this} {
  options_.receive = [](void* host, int64_t channel, const TenonShape* shapes, void* const* arrays,
                        size_t count) -> TenonError* {
    static_cast<StandInHost*>(host)->Fill({channel, "", ""}, {shapes, count}, arrays);
    return nullptr;
  };
  for (const auto& [its_place, channel, target, config, array] : ReceivedIn(snapshot)) {
    if (its_place == place) records_[{channel, target, config}].recorded.push_back(&array);
  }
}

void StandInHost::RegisterCalls(const char* plugin, const TenonSnapshotInfo* snapshot) {
  std::set<std::string> targets = {"xla_ffi_python_cpu_callback",
                                   "xla_ffi_partitioned_python_cpu_callback",
                                   "xla_buffer_python_cpu_callback"};
  for (const TenonReceivedArray& received : ReceivedIn(snapshot)) {
    if (*received.target != '\0') targets.insert(received.target);
  }
  for (const std::string& target : targets)
    Check(tenon_custom_call_register(plugin, target.c_str(), Call, nullptr));
}

const TenonExecuteOptions* StandInHost::OptionsForRun() {
  for (auto& [source, record] : records_) record.next = 0;
  return &options_;
}

TenonError* StandInHost::Call(void* /*context*/, const TenonCustomCall* call) {
  static_cast<StandInHost*>(call->run_context)
      ->Fill({0, call->target, call->config}, {call->result_shapes, call->result_count},
             call->results);
  return nullptr;
}

void StandInHost::Fill(const Source& source, std::span<const TenonShape> shapes,
                       void* const* arrays) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    const size_t size = BytesOf(shapes[i]);
    if (size == 0) continue;
    if (const void* recorded = TakeNext(source, shapes[i])) {
      std::memcpy(arrays[i], recorded, size);
      continue;
    }
    std::memset(arrays[i], 0, size);
    if (!std::exchange(has_warned_, true))
      std::fputs("tenon: zeros stand in for callbacks' results that no snapshot has\n", stderr);
  }
}

// Null if the record has ended, or has an array of another shape.
const void* StandInHost::TakeNext(const Source& source, const TenonShape& shape) {
  const auto found = records_.find(source);
  if (found == records_.end()) return nullptr;
  auto& [recorded, next] = found->second;
  if (next == recorded.size() || !SameTypeAndSizes(recorded[next]->shape, shape)) return nullptr;
  return recorded[next++]->data;
}

}  // namespace tenon::tools
