// Keys for the compilation cache.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>

#include "c_api/tenon_types.h"
#include "core/ir/program.h"
#include "core/passes/pass_options.h"

namespace tenon {

struct Fingerprint {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string ToHex() const;
  auto operator<=>(const Fingerprint&) const = default;
};

// Of the pieces end to end. Stored files depend on it, so it must never change.
Fingerprint HashPieces(std::span<const absl::string_view> pieces);

// Together these cover all that decides the outcome of a compilation, which names and locations do
// not.
Fingerprint FingerprintOf(const Program& program);
Fingerprint FingerprintOf(const Fingerprint& program, const PassOptions& options,
                          const TenonDeviceDescription& target);

}  // namespace tenon
