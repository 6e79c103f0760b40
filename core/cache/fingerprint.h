// Keys for the compilation cache.
#pragma once

#include "c_api/tenon_types.h"
#include "core/base/fingerprint.h"
#include "core/ir/program.h"
#include "core/passes/pass_options.h"

namespace tenon {

// Together these cover all that decides the outcome of a compilation, which names and locations do
// not.
Fingerprint FingerprintOf(const Program& program);
Fingerprint FingerprintOf(const Fingerprint& program, const PassOptions& options,
                          const TenonDeviceDescription& target);

}  // namespace tenon
