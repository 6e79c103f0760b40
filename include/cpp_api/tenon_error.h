// Errors as exceptions. This alone serves C++ code that calls the C API itself.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "c_api/tenon.h"

namespace tenon {
inline namespace cpp_api {

class Error : public std::runtime_error {
 public:
  Error(TenonCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  TenonCode code() const { return code_; }

 private:
  TenonCode code_;
};

// Throws what a function of the C API returned, unless that is null.
inline void Check(TenonError* error) {
  const std::unique_ptr<TenonError, void (*)(TenonError*)> owner(error, tenon_error_destroy);
  if (error != nullptr) throw Error(tenon_error_code(error), tenon_error_message(error));
}

}  // namespace cpp_api
}  // namespace tenon
