// The commands that run nothing: devices, signature, compile and cache.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "failure.h"
#include "files.h"
#include "format.h"
#include "session.h"

namespace tenon::tools {
namespace {

void PrintDevices(const TenonClient& client) {
  const TenonPluginInfo& plugin = *tenon_client_plugin(&client);
  absl::PrintF("%s %s (ABI %d.%d, %s)\n", plugin.name, plugin.version, plugin.abi_major,
               plugin.abi_minor, plugin.path);
  for (int32_t i = 0; i < tenon_device_count(&client); ++i) {
    const TenonDeviceDescription& device = *tenon_device_description(&client, i);
    absl::PrintF("  %d: %s, target %s, %d parallel, %s, nominally %g GFLOP/s and %g GB/s\n", i,
                 device.name, device.target, device.parallel_units,
                 FormatBytes(device.memory_bytes), device.flops_per_second / 1e9,
                 device.bytes_per_second / 1e9);
  }
}

void PrintPorts(const char* kind, Ports ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const TenonPort& port = *ports[i];
    std::string line = absl::StrCat("  ", kind, " ", i, ": ", ToString(port.shape));
    if (port.shape.minor_to_major != nullptr) {
      const std::span layout(port.shape.minor_to_major, port.shape.rank);
      absl::StrAppend(&line, ", layout {", absl::StrJoin(layout, ","), "}");
    }
    if (port.path_length > 1) {
      const std::span path(port.path, port.path_length);
      absl::StrAppend(&line, ", tuple path ", absl::StrJoin(path, "."));
    }
    if (*port.name != '\0') absl::StrAppend(&line, ", named ", port.name);
    if (port.donated != 0) absl::StrAppend(&line, ", donated");
    if (port.aliased_result >= 0) absl::StrAppend(&line, " to result ", port.aliased_result);
    absl::PrintF("%s\n", line);
  }
}

}  // namespace

void DevicesCommand(const Flags& flags) {
  if (!flags.plugin.empty()) return PrintDevices(*OpenClient(flags));
  const Owned<TenonPluginList> list = ListPlugins(flags);
  bool any_usable = false;
  for (size_t i = 0; i < tenon_plugin_list_size(list.get()); ++i) {
    const TenonPluginInfo& plugin = *tenon_plugin_list_get(list.get(), i);
    if (plugin.problem != nullptr) {
      absl::PrintF("%s (%s)\n  passed over: %s\n", plugin.name, plugin.path, plugin.problem);
    } else {
      PrintDevices(*OpenClient({.plugin = plugin.path}));
      any_usable = true;
    }
  }
  if (!any_usable) Fail("no usable plugin is in TENON_PLUGIN_PATH or beside libtenon");
}

void SignatureCommand(const Flags& flags) {
  const Owned<TenonComputation> computation = ReadComputation(flags);
  const TenonSignature& signature = *tenon_computation_signature(computation.get());
  absl::PrintF("%s\n", NameOf(signature));
  PrintPorts("parameter", ParametersOf(signature));
  PrintPorts("result", ResultsOf(signature));
}

void CompileCommand(const Flags& flags) {
  const Owned<TenonExecutable> executable =
      Session(flags).CompileOrLoad(ReadFile(flags.program), flags.out);
  const TenonExecutableInfo& info = *tenon_executable_info(executable.get());
  constexpr const char* kSources[] = {"", " from memory", " from the cache",
                                      " from its saved code"};
  absl::PrintF("%-13s%s%s in %s\n", info.cache_hit != 0 ? "loaded" : "compiled",
               NameOf(*tenon_executable_signature(executable.get())), kSources[info.origin],
               FormatSeconds(info.compile_seconds));
  absl::PrintF("kernels      %d (%s of code)\n", info.kernel_count, FormatBytes(info.code_bytes));
  absl::PrintF("work         %.4g operations, %.4g bytes\n", info.flops, info.bytes_accessed);
  absl::PrintF("arguments    %s\n", FormatBytes(info.argument_bytes));
  absl::PrintF("results      %s (%s in donated memory)\n", FormatBytes(info.result_bytes),
               FormatBytes(info.aliased_bytes));
  absl::PrintF("temporaries  %s\n", FormatBytes(info.temporary_bytes));
  absl::PrintF("constants    %s\n", FormatBytes(info.constant_bytes));
  absl::PrintF("fingerprint  %s\n", info.fingerprint);
}

void CacheCommand(const Flags& flags) {
  const Owned<TenonClient> client = OpenClient(flags);
  if (flags.clear) Check(tenon_cache_clear(client.get()));
  TenonCacheStats stats = {sizeof stats};
  Check(tenon_cache_stats(client.get(), &stats));
  if (stats.folder == nullptr) {
    absl::PrintF("the cache on disk is off\n");
    return;
  }
  absl::PrintF("folder   %s\nentries  %d\nsize     %s of %s\n", stats.folder, stats.entry_count,
               FormatBytes(stats.bytes), FormatBytes(stats.bytes_limit));
}

}  // namespace tenon::tools
