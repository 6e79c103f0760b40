#include "core/runtime/plugins/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <cstddef>
#include <cstring>
#include <fstream>

#include "core/runtime/sized_struct.h"
#include "os/process.h"

namespace tenon {
namespace {

// The dynamic loader maps segments without checking that the file holds them, and the process
// then dies of SIGBUS. It reports every other defect itself.
bool IsTruncated(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const uint64_t size = file.tellg();
  ElfW(Ehdr) header;
  if (!file.seekg(0).read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phentsize != sizeof(ElfW(Phdr))) {
    return false;
  }
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment;
    if (!file.read(reinterpret_cast<char*>(&segment), sizeof segment)) return true;
    if (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > size) return true;
  }
  return false;
}

absl::StatusOr<const TenonPlugin*> FetchTable(Plugin& plugin) {
  const std::string& path = plugin.file.path;
  if (IsTruncated(path)) return absl::DataLossError("the file is truncated");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return absl::UnavailableError(absl::StrCat("it cannot be loaded: ", dlerror()));
  }
  const auto entry =
      reinterpret_cast<decltype(&tenon_plugin_entry)>(dlsym(library, "tenon_plugin_entry"));
  if (entry == nullptr) return absl::FailedPreconditionError("it exports no tenon_plugin_entry");
  plugin.build_id = os::BuildIdOf(reinterpret_cast<const void*>(entry));
  const TenonPlugin* table = entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR);
  if (table == nullptr || table->struct_size < offsetof(TenonPlugin, name)) {
    return absl::FailedPreconditionError("its tenon_plugin_entry returned no table");
  }
  return table;
}

absl::Status CheckRequiredFunctions(const TenonPlugin& table) {
  std::string missing;
  const auto require = [&](auto function, const char* name) {
    if (function == nullptr) absl::StrAppend(&missing, missing.empty() ? "" : ", ", name);
  };
  require(table.open, "open");
  require(table.close, "close");
  require(table.device_count, "device_count");
  require(table.describe_device, "describe_device");
  require(table.compile, "compile");
  require(table.load, "load");
  require(table.unload, "unload");
  require(table.allocate, "allocate");
  require(table.free, "free");
  require(table.write, "write");
  require(table.read, "read");
  require(table.execute, "execute");
  if (missing.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("it lacks required functions: " + missing);
}

absl::Status Load(Plugin& plugin) {
  TENON_ASSIGN_OR_RETURN(const TenonPlugin* table, FetchTable(plugin));
  plugin.abi_major = table->abi_major;
  plugin.abi_minor = table->abi_minor;
  if (table->abi_major != TENON_PLUGIN_ABI_MAJOR) {
    return absl::FailedPreconditionError(
        absl::StrCat("it is too ", table->abi_major > TENON_PLUGIN_ABI_MAJOR ? "new" : "old",
                     ": it has plugin ABI ", table->abi_major, ".", table->abi_minor,
                     " and this Tenon has ", TENON_PLUGIN_ABI_MAJOR, ".", TENON_PLUGIN_ABI_MINOR));
  }
  plugin.table = Widened(table);
  if (plugin.table.version != nullptr) plugin.version = plugin.table.version;
  return CheckRequiredFunctions(plugin.table);
}

}  // namespace

Plugin LoadPlugin(const PluginFile& file) {
  Plugin plugin{file};
  plugin.problem = Load(plugin);
  return plugin;
}

}  // namespace tenon
