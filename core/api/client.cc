// Plugins, clients and devices.
#include "core/api/handles.h"

struct TenonPluginList {
  std::vector<tenon::Plugin> plugins;
  std::vector<std::string> problems;
  std::vector<TenonPluginInfo> views;
};

namespace tenon {
namespace {

static_assert(TENON_ABI_MAJOR == TENON_PLUGIN_ABI_MAJOR);
static_assert(TENON_ABI_MINOR == TENON_PLUGIN_ABI_MINOR);

constexpr int64_t kDefaultCacheSize = 64 << 20;
constexpr int64_t kDefaultTimeoutMs = 1'800'000;  // A peer may be compiling, or saving a model.

absl::StatusOr<Options> ReadClientOptions(const TenonClientOptions* given) {
  TENON_ASSIGN_OR_RETURN(const TenonClientOptions list, ReadStruct(given));
  if (list.option_count > 0) TENON_REQUIRE_POINTER(list.options);
  Options options;
  for (const TenonOption& option : std::span(list.options, list.option_count)) {
    TENON_REQUIRE_POINTER(option.name);
    TENON_REQUIRE_POINTER(option.value);
    options.Set(option.name, option.value);
  }
  return options;
}

absl::StatusOr<TenonCallProvider> ReadCallProvider(const TenonClientOptions* given) {
  TENON_ASSIGN_OR_RETURN(const TenonClientOptions options, ReadStruct(given));
  TENON_ASSIGN_OR_RETURN(const TenonCallProvider provider, ReadStruct(options.call_provider));
  if (provider.has != nullptr) TENON_REQUIRE_POINTER(provider.call);
  return provider;
}

TenonPluginInfo InfoOf(const Plugin& plugin, const char* problem) {
  return {.struct_size = sizeof(TenonPluginInfo),
          .name = plugin.file.name.c_str(),
          .path = plugin.file.path.c_str(),
          .version = plugin.version.c_str(),
          .abi_major = plugin.abi_major,
          .abi_minor = plugin.abi_minor,
          .problem = problem};
}

const Device* DeviceOrNull(const TenonClient* client, int32_t device) {
  return device >= 0 && device < tenon_device_count(client) ? client->devices[device].get()
                                                            : nullptr;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> FindDevice(const TenonClient* client, int32_t device) {
  TENON_REQUIRE_POINTER(client);
  TENON_RETURN_IF_ERROR(client->backend->owning_process().Check());
  if (DeviceOrNull(client, device) != nullptr) return client->devices[device];
  return InvalidArgument("there is no device ", device, ": plugin ", client->plugin.name, " has ",
                         client->devices.size());
}

}  // namespace tenon

using namespace tenon;

TenonError* tenon_plugin_list_create(const TenonClientOptions* options, TenonPluginList** list) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(list);
    TENON_ASSIGN_OR_RETURN(const Options named, ReadClientOptions(options));
    auto result = std::make_unique<TenonPluginList>();
    TENON_ASSIGN_OR_RETURN(result->plugins, Backend::Survey(named));
    result->problems.reserve(result->plugins.size());
    for (const Plugin& plugin : result->plugins) {
      const std::string& problem = result->problems.emplace_back(plugin.problem.message());
      result->views.push_back(InfoOf(plugin, plugin.problem.ok() ? nullptr : problem.c_str()));
    }
    *list = result.release();
    return absl::OkStatus();
  });
}

void tenon_plugin_list_destroy(TenonPluginList* list) { delete list; }

size_t tenon_plugin_list_size(const TenonPluginList* list) {
  return list != nullptr ? list->views.size() : 0;
}

const TenonPluginInfo* tenon_plugin_list_get(const TenonPluginList* list, size_t index) {
  return index < tenon_plugin_list_size(list) ? &list->views[index] : nullptr;
}

TenonError* tenon_client_create(const TenonClientOptions* options, TenonClient** client) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(client);
    TENON_ASSIGN_OR_RETURN(const Options named, ReadClientOptions(options));
    TENON_ASSIGN_OR_RETURN(const TenonCallProvider provider, ReadCallProvider(options));
    TENON_ASSIGN_OR_RETURN(const int64_t cache_size,
                           named.Integer("cache_size", kDefaultCacheSize, 0));
    TENON_ASSIGN_OR_RETURN(const int64_t timeout,
                           named.Integer("timeout_ms", kDefaultTimeoutMs, 1, INT32_MAX));
    TENON_ASSIGN_OR_RETURN(const int64_t snapshots, named.Integer("snapshots", 1, 0));
    TENON_ASSIGN_OR_RETURN(const std::shared_ptr<Backend> backend, Backend::Open(named));
    backend->set_call_provider(provider);
    TENON_ASSIGN_OR_RETURN(ImageCache images, ImageCache::For(*backend));
    TENON_ASSIGN_OR_RETURN(auto devices, Device::AllOf(backend));
    auto cluster = std::make_shared<Cluster>(backend, std::chrono::milliseconds(timeout));
    *client = new TenonClient{backend,
                              std::move(devices),
                              InfoOf(backend->plugin(), nullptr),
                              CompilationCache(cache_size),
                              std::make_shared<Launcher>(std::move(cluster)),
                              std::move(images),
                              snapshots};
    return absl::OkStatus();
  });
}

void tenon_client_destroy(TenonClient* client) { delete client; }

void tenon_drain(int32_t timeout_ms) {
  Attempt([&] { DrainAll(std::chrono::milliseconds(timeout_ms)); });
}

const TenonPluginInfo* tenon_client_plugin(const TenonClient* client) {
  return client != nullptr ? &client->plugin : nullptr;
}

int32_t tenon_device_count(const TenonClient* client) {
  return client != nullptr ? static_cast<int32_t>(client->devices.size()) : 0;
}

const TenonDeviceDescription* tenon_device_description(const TenonClient* client, int32_t device) {
  const Device* found = DeviceOrNull(client, device);
  return found != nullptr ? &found->description() : nullptr;
}

int32_t tenon_device_has_host_memory(const TenonClient* client, int32_t device) {
  const Device* found = DeviceOrNull(client, device);
  return found != nullptr && found->has_host_memory();
}

TenonError* tenon_device_memory_stats(const TenonClient* client, int32_t device,
                                      TenonMemoryStats* stats) {
  return Guard([&] {
    TENON_ASSIGN_OR_RETURN(const auto found, FindDevice(client, device));
    TENON_REQUIRE_POINTER(stats);
    return WriteStruct(stats, found->memory().Stats());
  });
}
