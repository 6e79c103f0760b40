// Finds plugin libraries, without loading any.
#pragma once

#include <string>
#include <vector>

#include "core/runtime/options.h"

namespace tenon {

struct PluginFile {
  std::string name;
  std::string path;
};

// The folders of the option `plugin_path`, then `tenon/` beside this library.
std::vector<std::string> PluginFolders(const Options& options);

// The library that the option `plugin` gives the path of, if any, then each libtenon_plugin_NAME.so
// of each folder. A library appears once, however many ways lead to it.
std::vector<PluginFile> DiscoverPlugins(const Options& options);

// Whether a value of the option `plugin` is a path rather than a name.
bool IsPluginPath(absl::string_view plugin);

}  // namespace tenon
