#include "core/target/tuning.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tenon {
namespace {

// Products of a few such numbers and a size must not overflow.
constexpr int64_t kLargestValue = 1 << 30;
// Code grows with these.
constexpr int64_t kMostUnrolled = 128;

int64_t* FieldNamed(Tuning& tuning, absl::string_view wanted) {
#define TENON_TUNING_LOOKUP(name, cpu, gpu) \
  if (wanted == #name) return &tuning.name;
  TENON_TUNING(TENON_TUNING_LOOKUP)
#undef TENON_TUNING_LOOKUP
  return nullptr;
}

}  // namespace

#define TENON_CPU_VALUE(name, cpu, gpu) cpu,
#define TENON_GPU_VALUE(name, cpu, gpu) gpu,
constinit const Tuning kCpuTuning = {TENON_TUNING(TENON_CPU_VALUE)};
constinit const Tuning kGpuTuning = {TENON_TUNING(TENON_GPU_VALUE)};

absl::StatusOr<Tuning> Retune(Tuning tuning, absl::string_view changes) {
  for (const absl::string_view change : absl::StrSplit(changes, ',', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(change, absl::MaxSplits('=', 1));
    const auto [name, value] = parts;
    if (name == "strategy") {
      tuning.forced_strategy = StrategyNamed(value);
      if (!tuning.forced_strategy) return InvalidArgument("there is no strategy '", value, "'");
      continue;
    }
    int64_t* field = FieldNamed(tuning, name);
    if (field == nullptr) return InvalidArgument("there is no tuning constant '", name, "'");
    const bool unrolls = field == &tuning.max_unrolled_reduction ||
                         field == &tuning.max_unrolled_triangle ||
                         field == &tuning.max_unpacked_rows || field == &tuning.max_scalar_elements;
    const int64_t largest = unrolls ? kMostUnrolled : kLargestValue;
    if (!absl::SimpleAtoi(value, field) || *field < 1 || *field > largest) {
      return InvalidArgument("the tuning constant ", name, " must be a whole number from 1 to ",
                             largest, ", but is '", value, "'");
    }
  }
  return tuning;
}

}  // namespace tenon
