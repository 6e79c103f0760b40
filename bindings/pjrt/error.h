// Failures travel inside the adapter as thrown `Error`s, which each entry point catches.
#pragma once

#include <string>

#include "abi.h"
#include "c_api/tenon.h"

namespace tenon::pjrt {

struct Error {
  Error(TenonCode code, std::string message);

  const ErrorMethods* methods;
  TenonCode code;  // PJRT has the same numbers.
  std::string message;
};

// Consumes `error`. Null gives null.
Error* Adopt(TenonError* error);

// Consumes `error` and throws it, unless it is null.
void Check(TenonError* error);

// For a framework's callbacks to make their errors with.
Error* NewError(int32_t code, const char* message, size_t size);

// Consumes `error`. Null gives null.
TenonError* ToTenonError(Error* error);

// A copy of the exception being handled, which the caller owns.
Error* CurrentError();

}  // namespace tenon::pjrt
