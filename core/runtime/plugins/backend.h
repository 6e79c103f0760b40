// An opened plugin, and the services that core lends to it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "c_api/tenon_calls.h"
#include "c_api/tenon_claims.h"
#include "c_api/tenon_collectives.h"
#include "c_api/tenon_standalone.h"
#include "core/base/status.h"
#include "core/runtime/fork.h"
#include "core/runtime/options.h"
#include "core/runtime/plugins/loader.h"
#include "core/runtime/process_limits.h"

namespace tenon {

class Backend {
 public:
  // Opens the first usable plugin of those that the option `plugin` names.
  static absl::StatusOr<std::shared_ptr<Backend>> Open(const Options& options);
  // Every plugin that can be found, each with the reason, if any, that Open would pass it over.
  static absl::StatusOr<std::vector<Plugin>> Survey(const Options& options);

  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend();

  const Plugin& plugin() const { return plugin_; }
  const TenonPlugin& table() const { return plugin_.table; }
  TenonBackend* handle() const { return handle_; }
  const Options& options() const { return host_.options; }
  int thread_count() const { return host_.thread_count; }
  const std::vector<TenonDeviceDescription>& devices() const { return devices_; }
  // An extension is null, or empty, unless the plugin offers the whole of its first version.
  const TenonHostMemoryExtension* host_memory() const { return OrNull(host_memory_); }
  const TenonClaimsExtension* claims() const { return OrNull(claims_); }
  const TenonPeerCopyExtension* peer_copy() const { return OrNull(peer_copy_); }
  // The plugin may have to open a library to answer these two.
  std::optional<TenonCollectivesExtension> FindCollectives() const;
  std::optional<TenonStandaloneExtension> FindStandalone() const;
  // Why the plugin has no device, if the only one is the placeholder for the option
  // `absent_target`.
  const absl::Status& absence() const { return absence_; }
  // The cgroup that limits the devices' memory, if one does.
  const MemoryGroup* memory_group() const { return OrNull(memory_group_); }
  // A forked child releases nothing in the plugin, whose locks may be held for good.
  const OwningProcess& owning_process() const { return owning_process_; }

  // All zeros if the client has none.
  const TenonCallProvider& call_provider() const { return call_provider_; }
  void set_call_provider(const TenonCallProvider& provider) { call_provider_ = provider; }

  absl::StatusOr<TenonDeviceDescription> DescribeTarget(const std::string& target) const;
  // Fails, with the reason, if the plugin does not take the op.
  absl::StatusOr<TenonClaimTerms> Offer(const char* target, const TenonClaim& claim) const;
  // Blocks until the work of `fence`, which may be null, is done.
  absl::Status Wait(TenonFence* fence) const;
  void Free(TenonMemory* memory) const;

 private:
  struct Host : TenonHost {
    Options options;
  };

  static absl::StatusOr<Host> MakeHost(const Options& options);
  Backend(Plugin plugin, Host host) : plugin_(std::move(plugin)), host_(std::move(host)) {}
  absl::Status Start();
  absl::Status FindDevices();
  void LimitMemoryByCgroup();
  template <typename Extension, typename... Functions>
  std::optional<Extension> FindExtension(const char* name, Functions... required) const;
  template <typename Extension>
  static const Extension* OrNull(const std::optional<Extension>& extension) {
    return extension ? &*extension : nullptr;
  }

  Plugin plugin_;
  Host host_;
  bool is_open_ = false;
  TenonBackend* handle_ = nullptr;
  std::vector<TenonDeviceDescription> devices_;
  std::optional<TenonHostMemoryExtension> host_memory_;
  std::optional<TenonClaimsExtension> claims_;
  std::optional<TenonPeerCopyExtension> peer_copy_;
  absl::Status absence_;
  std::optional<MemoryGroup> memory_group_;
  OwningProcess owning_process_;
  TenonCallProvider call_provider_ = {};
};

}  // namespace tenon
