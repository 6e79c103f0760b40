#include "client.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "custom_calls.h"
#include "error.h"

namespace tenon::pjrt {
namespace {

// A framework writes this version of StableHLO or its own, whichever is older.
constexpr int64_t kNewestStablehlo[] = {1, 27, 4};
constexpr int64_t kOldestStablehlo[] = {1, 0, 0};
// Without this, the version of Shardy that it writes would move with each of its releases.
constexpr int64_t kNewestShardy[] = {0, 0, 2};

NamedValue Version(std::string_view name, std::span<const int64_t> parts) {
  NamedValue value = Named(name, NamedValue::kIntegerList, parts.size());
  value.integers = parts.data();
  return value;
}

std::string OptionText(const NamedValue& option) {
  switch (option.kind) {
    case NamedValue::kString:
      return {option.string, option.count};
    case NamedValue::kInteger:
      return std::to_string(option.integer);
    case NamedValue::kBool:
      return option.flag ? "1" : "0";
    default:
      throw Error(TENON_INVALID_ARGUMENT, "the option " + std::string(ViewOf(option.name)) +
                                              " must be a string, an integer or a bool");
  }
}

TenonClient* OpenClient(std::span<const NamedValue> given) {
  std::deque<std::string> texts;
  std::vector<TenonOption> options;
  for (const NamedValue& option : given) {
    const std::string_view name = ViewOf(option.name);
    // The first is how XLA's CPU plugin spells the option.
    options.push_back(
        {texts.emplace_back(name == "cpu_device_count" ? "cpu_devices" : name).c_str(),
         texts.emplace_back(OptionText(option)).c_str()});
  }
  const TenonClientOptions settings = {sizeof settings, options.data(), options.size(),
                                       &CallProvider()};
  TenonClient* client;
  Check(tenon_client_create(&settings, &client));
  return client;
}

std::optional<std::string> TextOption(std::span<const NamedValue> given, std::string_view name) {
  const auto found = std::ranges::find(given, name, [](auto& each) { return ViewOf(each.name); });
  return found != given.end() ? std::optional(OptionText(*found)) : std::nullopt;
}

// Callers take the name "cpu" to mean that they may read and write a device's memory.
std::string PlatformOf(const TenonClient* client, std::span<const NamedValue> options) {
  const char* variable = secure_getenv("TENON_PLATFORM_NAME");
  std::string wanted =
      TextOption(options, "platform_name").value_or(variable != nullptr ? variable : "");
  if (wanted == "cpu" && tenon_device_has_host_memory(client, 0) != 0) return wanted;
  if (wanted.empty() || wanted == "cpu" || wanted == "tenon") return "tenon";
  throw Error(TENON_INVALID_ARGUMENT, "platform_name must be cpu or tenon, not " + wanted);
}

int32_t IntegerOption(std::span<const NamedValue> given, std::string_view name, int32_t fallback) {
  for (const NamedValue& option : given) {
    if (ViewOf(option.name) != name) continue;
    if (option.kind == NamedValue::kInteger) return static_cast<int32_t>(option.integer);
    throw Error(TENON_INVALID_ARGUMENT, "the option " + std::string(name) + " must be an integer");
  }
  return fallback;
}

TenonError* PutInStore(void* context, const char* key, const void* value, size_t size) {
  const Store& store = *static_cast<Store*>(context);
  MakeError make_error = NewError;
  StorePutArguments call = {{sizeof call},
                            ListOf(std::string_view(key)),
                            {static_cast<const char*>(value), size},
                            &make_error,
                            store.put_context};
  return ToTenonError(store.put(&call));
}

TenonError* GetFromStore(void* context, const char* key, int32_t timeout_ms,
                         void (*take)(void*, const void*, size_t), void* taker) {
  const Store& store = *static_cast<Store*>(context);
  MakeError make_error = NewError;
  StoreGetArguments call = {
      {sizeof call}, ListOf(std::string_view(key)), timeout_ms, &make_error, store.get_context};
  if (Error* error = store.get(&call)) return ToTenonError(error);
  const std::unique_ptr<char, void (*)(char*)> value(call.value, call.release);
  take(taker, call.value, call.size);
  return nullptr;
}

// The options have the names that JAX gives them.
void JoinProcesses(Client& client, const CreateClientArguments& call) {
  const int32_t process_count = IntegerOption(SpanOf(call.options), "num_nodes", 1);
  if (process_count == 1) return;
  if (call.store.get == nullptr || call.store.put == nullptr) {
    throw Error(TENON_INVALID_ARGUMENT, "a client of several processes needs a key-value store");
  }
  client.store = call.store;
  client.process = IntegerOption(SpanOf(call.options), "node_id", 0);
  const TenonStore store = {sizeof store, &client.store, PutInStore, GetFromStore};
  Check(tenon_client_join(client.handle.get(), client.process, process_count, &store));
}

void AddMemories(Client& client, Device& device) {
  constexpr auto kKindCount = static_cast<int32_t>(kMemoryKinds.size());
  for (int32_t kind = 0; kind < (device.has_host_memory ? kKindCount : 1); ++kind) {
    const int32_t id = device.id * kKindCount + kind;
    const std::string label =
        "TenonMemory(id=" + std::to_string(id) + ", kind=" + std::string(kMemoryKinds[kind]) + ")";
    device.memories.push_back(&client.memory_storage.emplace_back(
        Memory{.device = &device, .id = id, .kind = kind, .label = label}));
    if (device.index >= 0) client.memories.push_back(device.memories.back());
  }
}

void AddDevice(Client& client, int32_t id) {
  const TenonClient* handle = client.handle.get();
  const int32_t process = tenon_global_device_process(handle, id);
  const int32_t index = process == client.process ? id - tenon_device_global_id(handle, 0) : -1;
  const int32_t alike = std::max(index, 0);  // A local device stands for those of other processes.
  Device& device = client.device_storage.emplace_back(Device{
      .client = &client,
      .id = id,
      .process = process,
      .index = index,
      .has_host_memory = tenon_device_has_host_memory(handle, alike) != 0,
      // JAX also tells a CPU by its kind.
      .kind = client.platform == "cpu" ? "cpu" : tenon_device_description(handle, alike)->name,
      .label = "TenonDevice(id=" + std::to_string(id) + ")",
  });
  AddMemories(client, device);
  client.devices.push_back(&device);
  if (index >= 0) client.local_devices.push_back(&device);
}

OptionalCount Known(uint64_t count) { return {static_cast<int64_t>(count), true}; }

}  // namespace

Device& Client::FindDevice(int64_t id) const {
  if (id >= 0 && id < std::ssize(devices)) return *devices[id];
  throw Error(TENON_INVALID_ARGUMENT, "there is no device " + std::to_string(id) + " among " +
                                          std::to_string(devices.size()));
}

Device& Client::FindLocalDevice(int64_t index) const {
  if (index >= 0 && index < std::ssize(local_devices)) return *local_devices[index];
  throw Error(TENON_INVALID_ARGUMENT, "there is no device " + std::to_string(index) +
                                          " among the " + std::to_string(local_devices.size()) +
                                          " of this process");
}

Memory& MemoryFor(const Client& client, Memory* memory, const Device* device) {
  if (memory != nullptr) return *memory;
  return *(device != nullptr ? device : client.local_devices[0])->memories[0];
}

void GetPluginAttributes(PluginAttributesArguments& call) {
  static const NamedValue kAttributes[] = {Version("stablehlo_current_version", kNewestStablehlo),
                                           Version("stablehlo_minimum_version", kOldestStablehlo),
                                           Version("sdy_current_version", kNewestShardy)};
  call.attributes = {kAttributes, std::size(kAttributes)};
}

void CreateClient(CreateClientArguments& call) {
  auto client = std::make_unique<Client>();
  client->handle.reset(OpenClient(SpanOf(call.options)));
  const TenonPluginInfo& plugin = *tenon_client_plugin(client->handle.get());
  client->version =
      std::string("Tenon ") + tenon_version() + ", plugin " + plugin.name + " " + plugin.version;
  client->platform = PlatformOf(client->handle.get(), SpanOf(call.options));
  client->waits_for_runs =
      client->platform == "cpu" && TextOption(SpanOf(call.options), "asynchronous") == "0";
  JoinProcesses(*client, call);
  for (int32_t id = 0; id < tenon_global_device_count(client->handle.get()); ++id)
    AddDevice(*client, id);
  call.client = client.release();
}

void AssignDevices(DefaultAssignmentArguments& call) {
  const int64_t count = int64_t{call.replicas} * call.partitions;
  if (count < 1 || count > std::ssize(call.client->devices)) {
    throw Error(TENON_INVALID_ARGUMENT, "cannot assign " + std::to_string(count) +
                                            " devices: there are " +
                                            std::to_string(call.client->devices.size()));
  }
  if (call.capacity < count) throw Error(TENON_INVALID_ARGUMENT, "the assignment has no room");
  std::iota(call.device_ids, call.device_ids + count, 0);
}

MemoryStats GetMemoryStats(Device& device) {
  TenonMemoryStats stats = {sizeof stats};
  Check(tenon_device_memory_stats(device.client->handle.get(), device.index, &stats));
  return {.bytes_in_use = static_cast<int64_t>(stats.bytes_in_use),
          .peak_bytes_in_use = Known(stats.peak_bytes_in_use),
          .allocation_count = Known(stats.allocation_count),
          .largest_allocation = Known(stats.largest_allocation),
          .bytes_limit = Known(stats.bytes_limit),
          .pool_bytes = Known(stats.bytes_in_use + stats.bytes_pooled)};
}

}  // namespace tenon::pjrt
