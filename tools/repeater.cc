#include "repeater.h"

#include <algorithm>

#include "arguments.h"

namespace tenon::tools {
namespace {

bool SameShape(const TenonShape& a, const TenonShape& b) {
  const auto layout = [](const TenonShape& shape) {
    return std::span(shape.minor_to_major, shape.minor_to_major != nullptr ? shape.rank : 0);
  };
  return SameTypeAndSizes(a, b) && std::ranges::equal(layout(a), layout(b));
}

}  // namespace

Repeater::Repeater(const Flags& flags, const Session& session, const TenonExecutable& executable,
                   const TenonSnapshotInfo* snapshot)
    : session_(session),
      executable_(executable),
      parameters_(ParametersOf(*tenon_executable_signature(&executable))),
      arrays_(GatherArguments(flags, session, parameters_, snapshot)),
      arguments_(UploadArguments(session, arrays_, parameters_)),
      host_(snapshot) {}

double Repeater::TimeOneRun() {
  const Clock::time_point start = Clock::now();
  Buffers results = Execute(executable_, arguments_, host_.OptionsForRun());
  const double seconds = SecondsSince(start);
  ReplaceDonated(results);
  return seconds;
}

// A donated argument is followed by the result that it aliases, or else by a fresh copy.
void Repeater::ReplaceDonated(Buffers& results) {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const TenonPort& port = *parameters_[i];
    if (port.donated == 0) continue;
    const int alias = port.aliased_result;
    const bool reusable = alias >= 0 && results[alias] != nullptr &&
                          SameShape(*tenon_buffer_shape(results[alias].get()), port.shape);
    arguments_[i] = reusable ? std::move(results[alias])
                             : session_.Upload(arrays_[i], port.shape.minor_to_major);
  }
}

}  // namespace tenon::tools
