// From a request to an executable's handle, by way of the caches.
#pragma once

#include <chrono>
#include <memory>

#include "core/api/handles.h"

namespace tenon {

// `saved_image`, if it is not empty, is used in place of compiling when it has the right key.
// The handle's compile time counts from `start`.
absl::StatusOr<std::unique_ptr<TenonExecutable>> MakeExecutable(
    TenonClient* client, int32_t device, const TenonComputation& computation,
    const TenonCompileOptions& options, absl::string_view saved_image,
    std::chrono::steady_clock::time_point start);

// The recipe's options for the device's own target. They point into it.
TenonCompileOptions OptionsOf(const store::Recipe& recipe);

}  // namespace tenon
