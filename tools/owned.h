// Ownership of the C API's handles. The command needs many that the C++ wrapper leaves out.
#pragma once

#include <memory>

#include "c_api/tenon.h"
#include "c_api/tenon_aot.h"
#include "c_api/tenon_report.h"
#include "cpp_api/tenon_error.h"

namespace tenon::tools {

struct Destroy {
  void operator()(TenonPluginList* list) const { tenon_plugin_list_destroy(list); }
  void operator()(TenonClient* client) const { tenon_client_destroy(client); }
  void operator()(TenonEvent* event) const { tenon_event_destroy(event); }
  void operator()(TenonBuffer* buffer) const { tenon_buffer_destroy(buffer); }
  void operator()(TenonComputation* computation) const { tenon_computation_destroy(computation); }
  void operator()(TenonExecutable* executable) const { tenon_executable_destroy(executable); }
  void operator()(TenonLayout* layout) const { tenon_layout_destroy(layout); }
  void operator()(TenonSnapshot* snapshot) const { tenon_snapshot_destroy(snapshot); }
  void operator()(const TenonReport* report) const { tenon_report_destroy(report); }
  void operator()(const TenonAotFiles* files) const { tenon_aot_files_destroy(files); }
};

template <typename Handle>
using Owned = std::unique_ptr<Handle, Destroy>;

// Calls a function whose last parameter gives out a handle.
template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> Create(Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  Check(function(arguments..., &handle));
  return Owned<Handle>(handle);
}

}  // namespace tenon::tools
