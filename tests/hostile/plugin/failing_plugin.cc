#include "failing_plugin.h"

#include <dlfcn.h>

#include <cstring>

#include "c_api/tenon_plugin.h"

extern "C" {
TENON_EXPORT FailingPlugin failing_plugin;
}

namespace {

const TenonPlugin* inner = nullptr;
TenonError* (*make_error)(TenonCode, const char*) = nullptr;

TenonError* Fault() {
  return failing_plugin.countdown-- == 1 ? make_error(TENON_UNAVAILABLE, FailingPlugin::kMessage)
                                         : nullptr;
}

template <auto kFunction, typename... Arguments>
TenonError* Call(Arguments... arguments) {
  TenonError* fault = Fault();
  return fault != nullptr ? fault : (inner->*kFunction)(arguments...);
}

template <auto kFunction, typename... Arguments>
TenonError* Acquire(Arguments... arguments) {
  TenonError* error = Call<kFunction>(arguments...);
  if (error == nullptr) ++failing_plugin.live;
  return error;
}

template <auto kFunction, typename... Arguments>
void Release(Arguments... arguments) {
  (inner->*kFunction)(arguments...);
  --failing_plugin.live;
}

// The CPU's work is done by now, so any pointer serves as its fence.
template <auto kFunction, typename A, typename B>
TenonError* Issue(TenonBackend* backend, int32_t device, A a, B b, TenonFence** done) {
  TenonError* error = Call<kFunction>(backend, device, a, b, done);
  if (error != nullptr || !failing_plugin.is_remote) return error;
  ++failing_plugin.live;
  *done = reinterpret_cast<TenonFence*>(&failing_plugin);
  return nullptr;
}

TenonError* Wait(TenonBackend* /*backend*/, TenonFence* /*fence*/) {
  --failing_plugin.live;
  return Fault();
}

TenonError* Open(const TenonHost* host, TenonBackend** backend) {
  make_error = host->make_error;
  return Acquire<&TenonPlugin::open>(host, backend);
}

const void* Extension(TenonBackend* backend, const char* name) {
  const bool is_offered =
      !failing_plugin.is_remote && std::strcmp(name, TENON_EXTENSION_HOST_MEMORY) == 0;
  return is_offered ? inner->extension(backend, name) : nullptr;
}

TenonPlugin MakeTable(uint32_t abi_major, uint32_t abi_minor) {
  void* library = dlopen(CPU_PLUGIN, RTLD_NOW);
  inner = reinterpret_cast<decltype(&tenon_plugin_entry)>(dlsym(library, "tenon_plugin_entry"))(
      abi_major, abi_minor);
  TenonPlugin table = *inner;
  table.name = "failing";
  table.open = Open;
  table.close = Release<&TenonPlugin::close>;
  table.describe_device = Call<&TenonPlugin::describe_device>;
  table.compile = Call<&TenonPlugin::compile>;
  table.load = Acquire<&TenonPlugin::load>;
  table.unload = Release<&TenonPlugin::unload>;
  table.allocate = Acquire<&TenonPlugin::allocate>;
  table.free = Release<&TenonPlugin::free>;
  table.write = Issue<&TenonPlugin::write>;
  table.read = Issue<&TenonPlugin::read>;
  table.execute = Issue<&TenonPlugin::execute>;
  table.wait = Wait;
  table.extension = Extension;
  return table;
}

}  // namespace

const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor) {
  static const TenonPlugin kTable = MakeTable(abi_major, abi_minor);
  return &kTable;
}
