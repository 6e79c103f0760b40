// Runs a snapshot again, and compares the results with those that it recorded.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "failure.h"
#include "files.h"
#include "format.h"
#include "session.h"
#include "stand_in_host.h"

namespace tenon::tools {
namespace {

// By place. Tiles that this Tenon cuts differently are refused for their shapes.
std::vector<Buffers> Run(const Session& session, const TenonExecutable& executable,
                         const TenonSnapshotInfo& snapshot) {
  const TenonSignature& signature = *tenon_executable_signature(&executable);
  const int32_t* devices = tenon_assignment_devices(tenon_executable_assignment(&executable));
  const size_t places = snapshot.place_count;
  Buffers arguments;
  std::vector<TenonBuffer*> inputs;
  for (size_t i = 0; i < places * signature.parameter_count; ++i) {
    TenonShape shape = snapshot.arguments[i].shape;
    const TenonShape& wanted = signature.parameters[i % signature.parameter_count]->shape;
    if (shape.rank == wanted.rank) shape.minor_to_major = wanted.minor_to_major;
    arguments.push_back(Create<TenonBuffer>(tenon_buffer_from_host, session.client(),
                                            devices[i / signature.parameter_count], &shape,
                                            snapshot.arguments[i].data, nullptr));
    inputs.push_back(arguments.back().get());
  }
  std::vector<TenonBuffer*> outputs(places * signature.result_count);
  std::vector<TenonLaunch> launches(places);
  std::vector<const TenonLaunch*> pointers;
  std::deque<StandInHost> hosts;
  std::vector<TenonEvent*> events(places);
  for (size_t place = 0; place < places; ++place) {
    launches[place] = {.struct_size = sizeof(TenonLaunch),
                       .executable = &executable,
                       .place = static_cast<int32_t>(place),
                       .arguments = inputs.data() + place * signature.parameter_count,
                       .argument_count = signature.parameter_count,
                       .options = hosts.emplace_back(&snapshot, place).OptionsForRun(),
                       .results = outputs.data() + place * signature.result_count,
                       .result_count = signature.result_count,
                       .done = &events[place]};
    pointers.push_back(&launches[place]);
  }
  Check(tenon_execute_together(pointers.data(), places, 0));
  std::vector<Buffers> results;
  for (const TenonLaunch& launch : launches) {
    results.emplace_back(launch.results, launch.results + launch.result_count);
  }
  // The hosts must outlast every place's run, whatever becomes of the others.
  const std::vector<Owned<TenonEvent>> ends(events.begin(), events.end());
  for (TenonEvent* end : events) tenon_error_destroy(tenon_event_wait(end));
  for (TenonEvent* end : events) Check(tenon_event_wait(end));
  return results;
}

// The real numbers of a float or complex array.
std::vector<double> NumbersOf(const Session& session, const HostArray& array) {
  if (PrintableType(array.type) != array.type) {
    return NumbersOf(session, session.Convert(array, PrintableType(array.type)));
  }
  const auto read = [&]<typename Real>(Real /*type*/) {
    std::vector<double> numbers(array.bytes.size() / sizeof(Real));
    for (size_t i = 0; i < numbers.size(); ++i) {
      Real number;
      std::memcpy(&number, &array.bytes[i * sizeof number], sizeof number);
      numbers[i] = number;
    }
    return numbers;
  };
  return array.type == TENON_TYPE_F64 || array.type == TENON_TYPE_C128 ? read(0.0) : read(0.0F);
}

std::string IndexOf(int64_t position, const HostArray& array) {
  std::vector<int64_t> index(array.dims.size());
  for (size_t axis = index.size(); axis-- > 0; position /= array.dims[axis]) {
    index[axis] = position % array.dims[axis];
  }
  return absl::StrCat("[", absl::StrJoin(index, ", "), "]");
}

struct Verdict {
  bool agrees;
  std::string text;
};

Verdict CompareIntegers(const HostArray& got, const HostArray& recorded) {
  const size_t size = tenon_type_size(got.type);
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = got.element_count(); i-- > 0;) {
    if (got.bytes.compare(i * size, size, recorded.bytes, i * size, size) == 0) continue;
    ++count;
    first = i;
  }
  return {false, absl::StrFormat("differs in %d of %d elements, first at %s", count,
                                 got.element_count(), IndexOf(first, got))};
}

Verdict CompareFloats(const Session& session, const HostArray& got, const HostArray& recorded,
                      double tolerance) {
  const std::vector<double> now = NumbersOf(session, got);
  const std::vector<double> then = NumbersOf(session, recorded);
  double scale = 0;
  double largest = 0;
  size_t worst = 0;
  for (size_t i = 0; i < now.size(); ++i) {
    if (std::isfinite(then[i])) scale = std::max(scale, std::abs(then[i]));
    if (now[i] == then[i] || (std::isnan(now[i]) && std::isnan(then[i]))) continue;
    const double distance = std::abs(now[i] - then[i]);
    if (distance <= largest || std::isinf(largest)) continue;
    largest = std::isnan(distance) ? INFINITY : distance;
    worst = i;
  }
  if (largest == 0) return {true, "equal, but for the bits of zeros or NaNs"};
  const bool agrees = std::isfinite(largest) && largest <= tolerance * scale;
  const size_t parts = now.size() / got.element_count();
  return {agrees, absl::StrFormat(
                      "%s by %.3g of its largest magnitude: at %s it is %.9g, and was %.9g",
                      agrees ? "agrees, but is off" : "differs", largest / scale,
                      IndexOf(static_cast<int64_t>(worst / parts), got), now[worst], then[worst])};
}

Verdict Compare(const Session& session, const HostArray& got, const HostArray& recorded,
                double tolerance) {
  if (got.dims != recorded.dims) return {false, "differs: it was " + ToString(recorded.shape())};
  if (got.bytes == recorded.bytes) return {true, "identical"};
  if (got.type <= TENON_TYPE_U64) return CompareIntegers(got, recorded);
  return CompareFloats(session, got, recorded, tolerance);
}

Owned<TenonSnapshot> ReadSnapshot(const std::string& path) {
  const std::string bytes = ReadFile(path);
  try {
    return Create<TenonSnapshot>(tenon_snapshot_read, bytes.data(), bytes.size());
  } catch (const std::runtime_error& error) {
    Fail(path, ": ", error.what());
  }
}

}  // namespace

void ReplayCommand(const Flags& flags) {
  const Owned<TenonSnapshot> owned = ReadSnapshot(flags.program);
  const TenonSnapshotInfo& snapshot = *tenon_snapshot_info(owned.get());
  // A dump could otherwise replace the very snapshot that is being replayed.
  const std::string places = absl::StrCat(snapshot.place_count);
  std::vector<TenonOption> settings = {{"snapshots", "0"}};
  if (snapshot.place_count > 1) settings.push_back({"cpu_devices", places.c_str()});
  const Session session(flags, settings);
  StandInHost::RegisterCalls(session.plugin_name(), &snapshot);
  TenonCompileOptions options = *snapshot.options;
  options.struct_size = sizeof options;
  options.dump_folder = flags.dump.c_str();
  const auto executable = Create<TenonExecutable>(tenon_compile, session.client(), flags.device,
                                                  snapshot.computation, &options);
  const TenonSignature& signature = *tenon_executable_signature(executable.get());
  absl::PrintF("recorded  %s on %s, %s, by Tenon %s\n", NameOf(signature), snapshot.plugin,
               snapshot.device_name, snapshot.release);
  absl::PrintF("replayed  on %s, %s\n", session.plugin_name(), session.device_name());

  const std::vector<Buffers> results = Run(session, *executable, snapshot);
  const TenonHostArray* recorded = snapshot.results;
  int differing = 0;
  for (size_t place = 0; place < results.size(); ++place) {
    for (size_t i = 0; i < signature.result_count; ++i) {
      const HostArray got = Download(*results[place][i]);
      const Verdict verdict =
          Compare(session, got, HostArray::CopyOf(*recorded++), flags.tolerance);
      absl::PrintF("result %d%s: %s, %s\n", i,
                   results.size() > 1 ? absl::StrCat(" of place ", place) : "",
                   ToString(got.shape()), verdict.text);
      differing += verdict.agrees ? 0 : 1;
    }
  }
  if (differing > 0) Fail(differing, differing == 1 ? " result differs" : " results differ");
}

}  // namespace tenon::tools
