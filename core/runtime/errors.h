// Between absl::Status, the error objects of the C interfaces, and exceptions.
#pragma once

#include <exception>
#include <new>
#include <string>

#include "c_api/tenon_types.h"
#include "core/base/status.h"

struct TenonError {
  TenonCode code;
  std::string message;
};

namespace tenon {

// Where memory is short, these return one shared error that says so.
TenonError* MakeError(TenonCode code, const char* message) noexcept;
TenonError* ToError(const absl::Status& status) noexcept;  // Null if `status` is OK.
void DestroyError(TenonError* error) noexcept;

// Takes ownership of `error`.
absl::Status ToStatus(TenonError* error);

// Puts "`context`: " before an error's message.
absl::Status Annotate(absl::string_view context, const absl::Status& status);

absl::Status OutOfHostMemory() noexcept;

// Calls `body`, and returns its status or that of an exception from the standard library.
template <typename Body>
absl::Status CatchExceptions(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return OutOfHostMemory();
  } catch (const std::exception& exception) {
    return Internal(exception.what());
  } catch (...) {
    return absl::UnknownError("a callback or plugin threw an exception");
  }
}

// Whether `action` returns, rather than throws for want of a thread or memory.
template <typename Action>
bool Attempt(const Action& action) noexcept {
  return CatchExceptions([&] {
           action();
           return absl::OkStatus();
         })
      .ok();
}

}  // namespace tenon
