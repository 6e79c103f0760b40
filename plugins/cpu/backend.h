#pragma once

#include "c_api/tenon_plugin.h"
#include "common/lapack/lapack.h"
#include "common/options.h"

struct TenonBackend {
  const TenonHost& host;
  int32_t device_count;
  bool generates_directly = tenon::plugin::Switch(host, "direct_code", true);
  tenon::plugin::Lapack lapack{host.option(&host, "lapack")};
};
