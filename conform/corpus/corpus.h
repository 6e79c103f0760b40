// The cases of StableHLO's public test files.
#pragma once

#include <string>
#include <vector>

#include "conform/programs/client.h"
#include "conform/test_case.h"

namespace tenon::test {

// The cases of a file, or of the .mlir, .mlirbc and .bc files under a folder, in the order of their
// paths. "interpret/add.mlir:3" names the third part of a file.
TestCases CorpusCases(const std::string& path, const DeviceOptions& device);

}  // namespace tenon::test
