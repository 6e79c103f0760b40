#include "core/plan/source_map.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/ir/location.h"

namespace tenon {
namespace {

// Null if a damaged file gave the address.
const Op* OpAt(const OpAddress& address, const Graph& main, const std::vector<const Op*>& earlier) {
  const Graph* graph = &main;
  if (address.parent != -1) {
    const Op* parent =
        static_cast<size_t>(address.parent) < earlier.size() ? earlier[address.parent] : nullptr;
    if (parent == nullptr || static_cast<size_t>(address.region) >= parent->regions.size())
      return nullptr;
    graph = parent->regions[address.region].get();
  }
  return static_cast<size_t>(address.op) < graph->ops.size() ? graph->ops[address.op].get()
                                                             : nullptr;
}

// "model.py:12:8" without its column.
absl::string_view LineOf(absl::string_view position) {
  const size_t colon = position.find_last_not_of("0123456789");
  const bool has_column = colon != position.npos && colon > 0 && position[colon] == ':' &&
                          absl::ascii_isdigit(position[colon - 1]) && position.find(':') < colon;
  return has_column ? position.substr(0, colon) : position;
}

// Texts that are not empty, each once, in the order of their first mention.
struct Distinct {
  void Add(absl::string_view text) {
    if (!text.empty() && seen.emplace(text).second) list.emplace_back(text);
  }
  std::vector<std::string> list;
  std::set<std::string> seen;
};

// The longest scope that is, or is around, each of them.
absl::string_view CommonScope(const std::vector<std::string>& scopes) {
  absl::string_view common = scopes.front();
  const auto is_within = [&](absl::string_view scope) {
    return absl::StartsWith(scope, common) &&
           (scope.size() == common.size() || scope[common.size()] == '/');
  };
  while (!common.empty() && !std::ranges::all_of(scopes, is_within)) {
    const size_t slash = common.rfind('/');
    common = common.substr(0, slash != common.npos ? slash : 0);
  }
  return common;
}

std::string Summarized(const std::vector<std::string>& scopes) {
  constexpr size_t kListedScopes = 6;
  if (scopes.size() < 2) return scopes.empty() ? "" : scopes.front();
  const absl::string_view common = CommonScope(scopes);
  const std::string prefix = common.empty() ? "" : absl::StrCat(common, "/");
  std::vector<std::string> endings;
  for (const std::string& scope : std::span(scopes).first(std::min(scopes.size(), kListedScopes)))
    endings.push_back(scope == common ? "." : scope.substr(prefix.size()));
  if (scopes.size() > kListedScopes) endings.emplace_back("...");
  return absl::StrCat(prefix, "{", absl::StrJoin(endings, ", "), "}");
}

}  // namespace

SourceMap::SourceMap(std::shared_ptr<const Labels> labels, const Program& program)
    : labels_(std::move(labels)), program_name_(program.name) {
  std::vector<const Op*> ops;
  sources_.reserve(labels_->addresses.size());
  for (const OpAddress& address : labels_->addresses) {
    const Op* op = OpAt(address, *program.main, ops);
    ops.push_back(op);
    Source& source = sources_.emplace_back(op != nullptr ? op->location : nullptr);
    if (op == nullptr || address.parent < 0) continue;
    const bool is_called = ops[address.parent]->opcode == Opcode::kCall;
    source.call = is_called ? address.parent : sources_[address.parent].call;
  }
}

size_t SourceMap::footprint() const {
  constexpr size_t kBytesOfEach = 256;  // With its texts.
  return (1 + labels().size() + sources_.size()) * kBytesOfEach;
}

absl::string_view SourceMap::PositionOf(int32_t part) const {
  const std::vector<int32_t>& sources = labels()[part].sources;
  return sources.empty() ? "" : tenon::PositionOf(sources_[sources.front()].location);
}

std::vector<std::string> SourceMap::LinesOf(int32_t part) const {
  Distinct lines;
  for (const int32_t source : labels()[part].sources) lines.Add(NearestLine(source));
  return std::move(lines.list);
}

std::string SourceMap::ScopeOf(int32_t part) const {
  const Label& label = labels()[part];
  // All callbacks look alike, so the framework's own name for one is worth keeping.
  const bool calls_out = label.kind == TENON_WORK_CALLBACK || label.kind == TENON_WORK_CUSTOM_CALL;
  Distinct scopes;
  for (const int32_t source : label.sources) {
    const Location location = InsideItsCalls(source);
    scopes.Add(calls_out ? PathOf(location) : tenon::ScopeOf(location));
  }
  return Summarized(scopes.list);
}

// JAX gives the ops of its own functions no line, but the user's call of one has it.
absl::string_view SourceMap::NearestLine(int32_t source) const {
  const auto& [location, call] = sources_[source];
  const absl::string_view position = tenon::PositionOf(location);
  return call < 0 || absl::StrContains(position, ':') ? LineOf(position) : NearestLine(call);
}

Location SourceMap::InsideItsCalls(int32_t source) const {
  const auto& [location, call] = sources_[source];
  return call < 0 ? location : InsideCall(InsideItsCalls(call), location);
}

}  // namespace tenon
