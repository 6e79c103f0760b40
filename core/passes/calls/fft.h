// Offers a plugin FFTs.
#pragma once

#include <optional>

#include "core/passes/calls/offers.h"

namespace tenon {

TenonClaim FftClaimOf(const Op& fft);

// Nothing, unless the plugin takes it.
std::optional<Tensors> ClaimFft(const Op& fft, Tensor x, const CallProviders& providers);

}  // namespace tenon
