#include "stand_in_host.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <span>
#include <utility>

#include "host_array.h"

namespace tenon::tools {
namespace {

TenonError* Discard(void*, int64_t, const TenonShape*, void* const*, size_t) { return nullptr; }

}  // namespace

StandInHost::StandInHost(const TenonSnapshotInfo* snapshot, int64_t place)
    : options_{.struct_size = sizeof options_, .send = Discard, .context = this} {
  options_.receive = [](void* host, int64_t channel, const TenonShape* shapes, void* const* data,
                        size_t count) -> TenonError* {
    for (size_t i = 0; i < count; ++i)
      static_cast<StandInHost*>(host)->Receive(channel, shapes[i], static_cast<char*>(data[i]));
    return nullptr;
  };
  if (snapshot == nullptr) return;
  for (const TenonReceivedArray& received :
       std::span(snapshot->received, snapshot->received_count)) {
    if (received.place == place) channels_[received.channel].recorded.push_back(&received.array);
  }
}

const TenonExecuteOptions* StandInHost::OptionsForRun() {
  for (auto& [number, channel] : channels_) channel.next = 0;
  return &options_;
}

void StandInHost::Receive(int64_t channel, const TenonShape& shape, char* data) {
  auto& [recorded, next] = channels_[channel];
  if (next < recorded.size() && SameTypeAndSizes(recorded[next]->shape, shape)) {
    std::copy_n(static_cast<const char*>(recorded[next++]->data), BytesOf(shape), data);
    return;
  }
  std::fill_n(data, BytesOf(shape), 0);
  if (std::exchange(has_warned_, true)) return;
  std::fprintf(stderr,
               "tenon: zeros stand in for callbacks' results that no snapshot recorded, first on "
               "channel %" PRId64 "\n",
               channel);
}

}  // namespace tenon::tools
