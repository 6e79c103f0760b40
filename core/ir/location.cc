#include "core/ir/location.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace tenon {

Location LocationAt(std::string position) {
  return std::make_shared<const Site>(std::make_shared<const std::string>(std::move(position)));
}

absl::string_view PositionOf(const Location& location) {
  return location && location->position ? absl::string_view(*location->position) : "";
}

absl::string_view PathOf(const Location& location) {
  return location && location->path ? absl::string_view(*location->path) : "";
}

absl::string_view ScopeOf(const Location& location) {
  const absl::string_view path = PathOf(location);
  if (absl::EndsWith(path, ")")) return path;
  const size_t slash = path.rfind('/');
  return slash != path.npos ? path.substr(0, slash) : "";
}

Location InsideCall(const Location& call, const Location& location) {
  const absl::string_view scope = ScopeOf(call);
  if (scope.empty() || location == nullptr) return location;
  std::string path = absl::StrCat(scope, "/", PathOf(location));
  if (path.size() > kMaxPathLength) path.resize(kMaxPathLength);
  Site site = *location;
  site.path = std::make_shared<const std::string>(std::move(path));
  return std::make_shared<const Site>(std::move(site));
}

}  // namespace tenon
