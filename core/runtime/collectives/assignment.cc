#include "core/runtime/collectives/assignment.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/ir/collectives.h"

namespace tenon {
namespace {

bool Take(absl::string_view& text, absl::string_view mark) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, mark);
}

// Appends the numbers of "[0, 1]".
bool TakeRow(absl::string_view& text, std::vector<int32_t>& devices) {
  if (!Take(text, "[")) return false;
  const absl::string_view row = text.substr(0, text.find(']'));
  text.remove_prefix(row.size());
  for (const absl::string_view number : absl::StrSplit(row, ',')) {
    if (!absl::SimpleAtoi(number, &devices.emplace_back())) return false;
  }
  return Take(text, "]");
}

}  // namespace

absl::StatusOr<Assignment> Assignment::Create(int replicas, int partitions,
                                              const int32_t* global_ids) {
  if (replicas < 1 || partitions < 1 || replicas > kMaxDevices / partitions) {
    return InvalidArgument("an assignment has 1 to ", kMaxDevices, " devices, not ", replicas,
                           " replicas of ", partitions, " partitions");
  }
  Assignment assignment = {replicas, partitions};
  std::vector<int32_t>& devices = assignment.devices;
  devices.resize(static_cast<size_t>(replicas) * partitions);
  std::iota(devices.begin(), devices.end(), 0);
  if (global_ids != nullptr) std::copy_n(global_ids, devices.size(), devices.begin());
  std::vector<int32_t> sorted = devices;
  std::ranges::sort(sorted);
  if (sorted[0] < 0) return InvalidArgument("the assignment has the negative device ", sorted[0]);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    return InvalidArgument("the assignment has device ", *twice, " twice");
  }
  return assignment;
}

absl::StatusOr<Assignment> Assignment::Parse(absl::string_view text) {
  const auto malformed = [&, size = text.size()] {
    return InvalidArgument(
        "expected an assignment such as [[0, 1], [2, 3]], but it goes wrong by byte ",
        size - text.size());
  };
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  if (!Take(text, "[")) return malformed();
  std::vector<int32_t> devices;
  int replicas = 0;
  size_t partitions = 0;
  do {
    if (!TakeRow(text, devices)) return malformed();
    if (devices.size() > kMaxDevices)
      return InvalidArgument("the assignment has more than ", kMaxDevices, " devices");
    if (++replicas == 1) partitions = devices.size();
    if (devices.size() != replicas * partitions) {
      return InvalidArgument("replica ", replicas - 1, " of the assignment does not have ",
                             partitions, " partitions, as the first does");
    }
  } while (Take(text, ","));
  if (!Take(text, "]") || !absl::StripAsciiWhitespace(text).empty()) return malformed();
  return Create(replicas, static_cast<int>(partitions), devices.data());
}

std::string Assignment::ToString() const {
  std::string text;
  for (int first = 0; first < size(); first += partitions) {
    absl::StrAppend(&text, first == 0 ? "[[" : "], [",
                    absl::StrJoin(std::span(devices).subspan(first, partitions), ", "));
  }
  return text + "]]";
}

}  // namespace tenon
