// The entries of a plugin's table that only make, ask or destroy its backend.
#pragma once

#include "common/failure.h"

namespace tenon::plugin {

// Each plugin has a TenonBackend of its own, hence the templates. The table gives their argument.
template <typename Backend>
TenonError* Open(const TenonHost* host, Backend** backend) {
  return Guard(*host, [&] { *backend = new Backend(*host); });
}

template <typename Backend>
void Close(Backend* backend) {
  delete backend;
}

template <typename Backend>
int32_t DeviceCount(Backend* backend) {
  return backend->device_count();
}

template <typename Backend>
const char* WhyNoDevices(Backend* backend) {
  return backend->why_no_devices().c_str();
}

}  // namespace tenon::plugin
