// Loads a plugin's library and checks that core can use it.
#pragma once

#include <cstdint>
#include <string>

#include "c_api/tenon_plugin.h"
#include "core/base/status.h"
#include "core/runtime/plugins/discovery.h"

namespace tenon {

// As much as could be learnt about a library.
struct Plugin {
  PluginFile file;
  std::string version = {};
  uint32_t abi_major = 0;
  uint32_t abi_minor = 0;
  std::string build_id = {};
  absl::Status problem = {};
  TenonPlugin table = {};  // If there is no problem. What the plugin's own table lacks is null.
};

// Libraries stay mapped until the process ends: they may have started threads.
Plugin LoadPlugin(const PluginFile& file);

}  // namespace tenon
