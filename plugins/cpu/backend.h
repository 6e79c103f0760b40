#pragma once

#include "c_api/tenon_plugin.h"
#include "common/lapack/lapack.h"

struct TenonBackend {
  const TenonHost& host;
  int32_t device_count;
  tenon::plugin::Lapack lapack{host.option(&host, "lapack")};
};
