#include "core/runtime/plugins/discovery.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "os/process.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kPrefix = "libtenon_plugin_";
constexpr absl::string_view kSuffix = ".so";

std::string FindBundledFolder() {
  std::error_code error;
  const fs::path path = fs::canonical(os::LibraryPathOf(&kPrefix), error);
  return error ? std::string() : (path.parent_path() / "tenon").string();
}

// Found on loading: the library's path may be relative to a working directory that later changes.
const std::string kBundledFolder = FindBundledFolder();

PluginFile FileAt(const fs::path& path) {
  const std::string file = path.filename();
  return {std::string(absl::StripSuffix(absl::StripPrefix(file, kPrefix), kSuffix)), path};
}

// Empty if the folder cannot be read.
std::vector<fs::path> LibrariesIn(const std::string& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string file = entry->path().filename();
    if (absl::StartsWith(file, kPrefix) && absl::EndsWith(file, kSuffix)) {
      paths.push_back(entry->path());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

bool IsPluginPath(absl::string_view plugin) { return absl::StrContains(plugin, '/'); }

std::vector<std::string> PluginFolders(const Options& options) {
  // An empty or relative entry would let the working directory supply code.
  std::vector<std::string> folders =
      absl::StrSplit(absl::NullSafeStringView(options.Find("plugin_path")), ':',
                     [](absl::string_view folder) { return absl::StartsWith(folder, "/"); });
  if (!kBundledFolder.empty()) folders.push_back(kBundledFolder);
  return folders;
}

std::vector<PluginFile> DiscoverPlugins(const Options& options) {
  std::vector<PluginFile> files;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& path) {
    std::error_code error;
    const fs::path target = fs::canonical(path, error);
    if (seen.insert(error ? path : target).second) files.push_back(FileAt(path));
  };
  if (const char* plugin = options.Find("plugin"); plugin != nullptr && IsPluginPath(plugin)) {
    add(plugin);
  }
  for (const std::string& folder : PluginFolders(options)) {
    for (const fs::path& path : LibrariesIn(folder)) add(path);
  }
  return files;
}

}  // namespace tenon
