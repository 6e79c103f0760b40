// The extension through which the plugin takes ops for its libraries.
#pragma once

#include "gpu_cuda/libraries.h"

namespace tenon::plugin::cuda {

TenonClaimsExtension ClaimsOf(const Libraries& libraries);

}  // namespace tenon::plugin::cuda
