// A hash that is wide enough to stand for the bytes that it was made of.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace tenon {

struct Fingerprint {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string ToHex() const;
  auto operator<=>(const Fingerprint&) const = default;

  template <typename State>
  friend State AbslHashValue(State state, const Fingerprint& fingerprint) {
    return State::combine(std::move(state), fingerprint.high, fingerprint.low);
  }
};

// Stored files depend on these, so they must never change.
Fingerprint HashBytes(std::span<const std::byte> bytes);
Fingerprint HashPieces(std::span<const absl::string_view> pieces);  // Of the pieces end to end.

}  // namespace tenon
