// What a device's queue holds: a run or a transfer.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/status.h"
#include "core/runtime/event.h"

namespace tenon {

using Events = std::vector<std::shared_ptr<Event>>;

// Of work that calls back or communicates: which other such work it may never pass.
struct EffectOrder {
  uint64_t line = 0;
  // A library for collectives needs one order on all devices, whatever the lines.
  bool uses_library = false;
  // How long that order alone may keep it behind one callback, which may be waiting for it.
  std::chrono::milliseconds patience{0};

  bool Binds(const EffectOrder& other) const {
    return line == other.line || (uses_library && other.uses_library);
  }
};

// It is destroyed before its event is set, so whoever waited finds all that it held released.
class Work {
 public:
  virtual ~Work() = default;
  // The events that it would have to wait for. Asked before Issue.
  virtual Events MissingInputs() const = 0;
  virtual std::optional<EffectOrder> effect_order() const { return std::nullopt; }
  // Whether it calls the user's code, which may wait for anything that was submitted earlier.
  virtual bool CallsBack() const { return false; }

  virtual absl::Status Issue() = 0;
  // Takes the place of Issue, for work that fails without having started.
  virtual void GiveUp(const absl::Status& /*cause*/) {}
  // Asked after Issue succeeds on the device's own thread. Returns whether Finish would wait for
  // the device, and if so hands over to later work all that it can.
  virtual bool Detach(const std::shared_ptr<Event>& done) = 0;
  // Follows an Issue that succeeded.
  virtual absl::Status Finish() = 0;
};

}  // namespace tenon
