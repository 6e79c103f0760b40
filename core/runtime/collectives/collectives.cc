#include "core/runtime/collectives/collectives.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/runtime/collectives/plugin_collectives.h"
#include "core/runtime/collectives/reduce.h"
#include "core/runtime/errors.h"
#include "core/runtime/execution/feeds.h"

namespace tenon {
namespace {

constexpr size_t kCacheLine = 64;

// The other end of the pair in which `place` is at `end`, or -1.
int64_t PartnerOf(const std::vector<Dims>& pairs, int place, int end) {
  const auto found =
      std::ranges::find_if(pairs, [&](const Dims& pair) { return pair[end] == place; });
  return found != pairs.end() ? (*found)[1 - end] : -1;
}

// The chain or ring of pairs that `place` is in, sorted.
Dims ChainOf(const std::vector<Dims>& pairs, int place) {
  Dims places;
  for (const int end : {0, 1}) {
    absl::flat_hash_map<int64_t, int64_t> partners(pairs.size());
    for (const Dims& pair : pairs) partners[pair[end]] = pair[1 - end];
    for (int64_t last = place; partners.contains(last); last = places.back()) {
      places.push_back(last);
      places.push_back(partners.extract(last).mapped());
    }
  }
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return places;
}

// The places that run the step together with `place`. None if it has no part in it. The others may
// be in another branch of the program.
Dims GroupOf(const CollectiveStep& step, int place) {
  if (step.kind == TENON_COLLECTIVE_PERMUTE) return ChainOf(step.groups, place);
  return *std::ranges::find_if(
      step.groups, [&](const Dims& group) { return std::ranges::count(group, place) > 0; });
}

int32_t RankOf(const Dims& group, int64_t place) {
  return place < 0 ? -1 : static_cast<int32_t>(std::ranges::find(group, place) - group.begin());
}

bool Reduces(int32_t kind) {
  return kind == TENON_COLLECTIVE_ALL_REDUCE || kind == TENON_COLLECTIVE_REDUCE_SCATTER;
}

TenonCollective ViewOf(const CollectiveStep& step, const Dims& group, int place,
                       std::span<const TenonBinding> slots) {
  const bool permutes = step.kind == TENON_COLLECTIVE_PERMUTE;
  return {.struct_size = sizeof(TenonCollective),
          .kind = step.kind,
          .source = slots[step.source],
          .destination = slots[step.destination],
          .type = static_cast<int32_t>(step.type),
          .reduction = step.reduction,
          .element_count = slots[step.destination].size / ByteSize(step.type),
          .reduce =
              [](const TenonCollective* self, void* result, const void* a, const void* b,
                 size_t count) {
                const std::byte* const sources[] = {static_cast<const std::byte*>(a),
                                                    static_cast<const std::byte*>(b)};
                std::byte* const destinations[] = {static_cast<std::byte*>(result)};
                ReduceArrays(static_cast<ElementType>(self->type),
                             static_cast<TenonReduction>(self->reduction), sources, destinations,
                             count);
              },
          .send_to = permutes ? RankOf(group, PartnerOf(step.groups, place, 0)) : -1,
          .receive_from = permutes ? RankOf(group, PartnerOf(step.groups, place, 1)) : -1};
}

// In an all-reduce each device reduces one slice, and writes it for all.
void ReduceShare(const Rendezvous& rendezvous, const Dims& group, int rank,
                 const CollectiveStep& step, size_t size) {
  const bool is_for_all = step.kind == TENON_COLLECTIVE_ALL_REDUCE;
  const size_t share = is_for_all ? (size / group.size() / kCacheLine + 1) * kCacheLine : size;
  const size_t offset = share * rank;
  if (is_for_all && offset >= size) return;
  absl::InlinedVector<const std::byte*, 8> sources;
  absl::InlinedVector<std::byte*, 8> destinations;
  for (const int64_t place : group) {
    sources.push_back(rendezvous.offer(place).source + offset);
    if (is_for_all) destinations.push_back(rendezvous.offer(place).destination + offset);
  }
  if (!is_for_all) destinations.push_back(rendezvous.offer(group[rank]).destination);
  const size_t bytes = is_for_all ? std::min(share, size - offset) : size;
  ReduceArrays(step.type, step.reduction, sources, destinations, bytes / ByteSize(step.type));
}

void DoShare(const Rendezvous& rendezvous, const Membership& member, const CollectiveStep& step,
             const TenonCollective& view) {
  const Dims& group = member.group;
  const size_t size = view.destination.size;
  if (Reduces(step.kind) && group.size() > 1)
    return ReduceShare(rendezvous, group, member.rank, step, size);
  std::byte* destination = rendezvous.offer(member.place()).destination;
  if (step.kind == TENON_COLLECTIVE_ALL_GATHER || step.kind == TENON_COLLECTIVE_ALL_TO_ALL) {
    const size_t row = size / group.size();
    const size_t offset = step.kind == TENON_COLLECTIVE_ALL_TO_ALL ? row * member.rank : 0;
    for (size_t i = 0; i < group.size(); ++i)
      std::memcpy(destination + i * row, rendezvous.offer(group[i]).source + offset, row);
  } else if (const int from = step.kind == TENON_COLLECTIVE_PERMUTE ? view.receive_from : 0;
             from >= 0) {
    std::memcpy(destination, rendezvous.offer(group[from]).source, size);
  }
}

// A device with memory of its own takes part with copies.
absl::Status RunOnHost(Rendezvous& rendezvous, const Device& device, const Membership& member,
                       const CollectiveStep& step, const TenonCollective& view) {
  const auto exchange = [&](const std::byte* source, std::byte* destination) {
    return rendezvous.Exchange(member.place(), member.group, {&step.terms, source, destination},
                               [&] { DoShare(rendezvous, member, step, view); });
  };
  if (device.has_host_memory())
    return exchange(device.HostAddress(view.source), device.HostAddress(view.destination));
  std::vector<std::byte> source(view.source.size);
  std::vector<std::byte> destination(view.destination.size);
  TENON_RETURN_IF_ERROR(device.Read(view.source, source.data()));
  TENON_RETURN_IF_ERROR(exchange(source.data(), destination.data()));
  return device.Write(destination.data(), view.destination);
}

// A message is a line that lists the shapes, and then the arrays.
absl::StatusOr<std::string> Pack(const Device& device, const DeviceTransferStep& transfer,
                                 std::span<const TenonBinding> slots) {
  std::string message = ListShapes(transfer.shapes) + "\n";
  for (const int32_t slot : transfer.slots) {
    const size_t offset = message.size();
    message.resize(offset + slots[slot].size);
    TENON_RETURN_IF_ERROR(device.Read(slots[slot], message.data() + offset));
  }
  return message;
}

absl::Status Unpack(absl::string_view message, const Device& device,
                    const DeviceTransferStep& transfer, std::span<const TenonBinding> slots) {
  const absl::string_view sent = message.substr(0, message.find('\n'));
  if (sent != ListShapes(transfer.shapes)) {
    return InvalidArgument("devices disagree: expected ", ListShapes(transfer.shapes), ", but ",
                           sent, " was sent");
  }
  const char* next = message.data() + sent.size() + 1;
  for (const int32_t slot : transfer.slots) {
    TENON_RETURN_IF_ERROR(device.Write(next, slots[slot]));
    next += slots[slot].size;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCollective(Rendezvous& rendezvous, int place, const Executable& executable,
                           const CollectiveStep& step, std::span<const TenonBinding> slots,
                           const EarlierWork& earlier) {
  Membership member = {GroupOf(step, place)};
  if (member.group.empty()) return absl::OkStatus();
  member.rank = RankOf(member.group, place);
  const TenonCollective view = ViewOf(step, member.group, place, slots);
  const Device& device = *executable.device();
  if (member.group.size() == 1 && device.backend().peer_copy() != nullptr) {
    TENON_RETURN_IF_ERROR(earlier.drain());
    return device.CopyToPeer(view.source, device, view.destination);
  }
  const auto is_local = [&](int64_t peer) { return rendezvous.IsLocal(peer); };
  const bool is_in_process = std::ranges::all_of(member.group, is_local);
  const bool needs_no_plugin =
      is_in_process &&
      (device.has_host_memory() || member.group.size() == 1 || rendezvous.avoids_library());
  const TenonCollectivesExtension* extension =
      needs_no_plugin ? nullptr : rendezvous.cluster().collectives();
  if (extension != nullptr &&
      (!Reduces(step.kind) || (extension->reduced_types >> view.type & 1) != 0)) {
    // What is amiss within the process shows here, before a library waits for it.
    Dims neighbours;
    std::ranges::copy_if(member.group, std::back_inserter(neighbours), is_local);
    TENON_RETURN_IF_ERROR(rendezvous.Exchange(place, neighbours, {&step.terms}, [] {}));
    const absl::Status served = CheckDevices(rendezvous, neighbours);
    if (served.ok()) {
      TENON_RETURN_IF_ERROR(RunInPlugin(rendezvous, executable, member, step, view, earlier));
      if (extension->enqueue == nullptr) return absl::OkStatus();
      // A device that ran ahead could wait for its collective inside the driver, and keep out the
      // thread that has yet to launch its own.
      return rendezvous.Exchange(place, neighbours, {&step.terms}, [] {});
    }
    if (!is_in_process || !absl::IsUnimplemented(served)) return Annotate(step.terms, served);
  }
  TENON_RETURN_IF_ERROR(earlier.drain());
  if (is_in_process) return RunOnHost(rendezvous, device, member, step, view);
  return Unimplemented("plugin ", device.backend().plugin().file.name, " cannot run ", step.terms,
                       " between processes",
                       extension == nullptr ? ": it has no library for collectives" : "");
}

absl::Status RunTransfer(Rendezvous& rendezvous, int place, const Device& device,
                         const DeviceTransferStep& transfer, std::span<const TenonBinding> slots) {
  const int64_t partner = PartnerOf(transfer.pairs, place, transfer.is_send ? 0 : 1);
  if (partner < 0) {
    for (const int32_t slot : transfer.is_send ? std::span<const int32_t>() : transfer.slots) {
      TENON_RETURN_IF_ERROR(device.Write(std::string(slots[slot].size, '\0').data(), slots[slot]));
    }
    return absl::OkStatus();
  }
  if (!rendezvous.IsLocal(partner)) {
    return Unimplemented("between processes, a send must come before its recv in the same region");
  }
  const std::string key =
      absl::StrCat("channel ", transfer.channel, " from ", transfer.is_send ? place : partner);
  TENON_ASSIGN_OR_RETURN(std::string message, transfer.is_send
                                                  ? Pack(device, transfer, slots)
                                                  : rendezvous.Receive(place, key, partner));
  if (!transfer.is_send) return Unpack(message, device, transfer, slots);
  rendezvous.Post(partner, key, std::move(message));
  return absl::OkStatus();
}

void LeaveRendezvous(Rendezvous& rendezvous, int place, const Executable& executable,
                     const absl::Status& status) {
  if (status.ok()) return rendezvous.Leave(place);
  StayAway(rendezvous, place, status);
  for (const CollectiveStep* step : executable.collectives()) {
    rendezvous.cluster().DropCommunicators(GlobalIdsOf(rendezvous, GroupOf(*step, place)));
  }
}

void StayAway(Rendezvous& rendezvous, int place, const absl::Status& cause) {
  PublishFailure(rendezvous, rendezvous.Fail(place, cause));
  rendezvous.Leave(place);
}

}  // namespace tenon
