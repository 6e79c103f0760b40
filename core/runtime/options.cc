#include "core/runtime/options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "os/process.h"

namespace tenon {

const char* Options::Find(const std::string& name) const {
  const auto given = values_.find(name);
  const char* value =
      given != values_.end()
          ? given->second.c_str()
          : os::EnvironmentVariable(("TENON_" + absl::AsciiStrToUpper(name)).c_str());
  return value != nullptr && *value != '\0' ? value : nullptr;
}

absl::StatusOr<int64_t> Options::Integer(const std::string& name, int64_t fallback, int64_t min,
                                         int64_t max) const {
  const char* text = Find(name);
  if (text == nullptr) return fallback;
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= min && value <= max) return value;
  return InvalidArgument(
      "option ", name, " (TENON_", absl::AsciiStrToUpper(name), ") must be a whole number from ",
      min, max == INT64_MAX ? " up" : absl::StrCat(" to ", max), ", but is \"", text, "\"");
}

}  // namespace tenon
