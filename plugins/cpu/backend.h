#pragma once

#include "common/lapack/lapack.h"
#include "cpu/memory.h"

struct TenonBackend {
  const TenonHost& host;
  int32_t device_count;
  tenon::plugin::cpu::ScratchCache scratch = {};
  tenon::plugin::Lapack lapack{host.option(&host, "lapack")};
};
