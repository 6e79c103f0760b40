// The host's end of infeed and outfeed.
#include <algorithm>

#include "core/api/handles.h"

namespace tenon {
namespace {

// Checks the caller's arrays, which must suit one of the program's feeds in that direction.
absl::StatusOr<Shapes> ReadEntry(const TenonExecutable* executable, int32_t replica, bool to_host,
                                 const TenonShape* shapes, const void* const* data, size_t count) {
  TENON_REQUIRE_POINTER(executable);
  TENON_RETURN_IF_ERROR(executable->launcher->cluster().backend().owning_process().Check());
  const Assignment& assignment = executable->assignment.value;
  if (replica < 0 || replica >= assignment.replicas) {
    return InvalidArgument("there is no replica ", replica, ": the executable has 0 to ",
                           assignment.replicas - 1);
  }
  const auto copies =
      std::span(executable->copy_at)
          .subspan(static_cast<size_t>(replica) * assignment.partitions, assignment.partitions);
  if (std::ranges::max(copies) < 0)
    return InvalidArgument("replica ", replica, " runs in another process");
  if (count > 0) TENON_REQUIRE_POINTER(shapes);
  if (count > 0) TENON_REQUIRE_POINTER(data);
  Shapes read;
  for (size_t i = 0; i < count; ++i) {
    TENON_ASSIGN_OR_RETURN(read.emplace_back(), ReadShape(&shapes[i]));
    if (read.back().bytes() > 0) TENON_REQUIRE_POINTER(data[i]);
  }
  std::string known;
  for (const HostTransferStep* feed : executable->any().feeds()) {
    if (feed->to_host != to_host) continue;
    if (feed->shapes == read) return read;
    absl::StrAppend(&known, known.empty() ? ", only of " : " and ", ListShapes(feed->shapes));
  }
  return InvalidArgument("the program has no ", to_host ? "outfeed" : "infeed", " of ",
                         ListShapes(read), known);
}

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_infeed(const TenonExecutable* executable, int32_t replica,
                         const TenonShape* shapes, const void* const* data, size_t count) {
  return Guard([&] {
    TENON_ASSIGN_OR_RETURN(const auto read,
                           ReadEntry(executable, replica, false, shapes, data, count));
    return (*executable->feeds)[replica].in.Push(read, {data, count}, FeedQueue::Caller::kHost,
                                                 executable->launcher->cluster().timeout());
  });
}

TenonError* tenon_outfeed(const TenonExecutable* executable, int32_t replica,
                          const TenonShape* shapes, void* const* data, size_t count) {
  return Guard([&] {
    TENON_ASSIGN_OR_RETURN(const auto read,
                           ReadEntry(executable, replica, true, shapes, data, count));
    return (*executable->feeds)[replica].out.Pop(read, {data, count}, FeedQueue::Caller::kHost,
                                                 executable->launcher->cluster().timeout());
  });
}
