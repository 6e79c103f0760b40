// How errors travel inside a C++ plugin: as exceptions, which stop at the ABI.
#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "c_api/tenon_plugin.h"

namespace tenon::plugin {

class Failure : public std::runtime_error {
 public:
  Failure(TenonCode code, const std::string& message) : runtime_error(message), code_(code) {}
  TenonCode code() const { return code_; }

 private:
  TenonCode code_;
};

// Puts "`context`: " before the message of a Failure that `work` throws. `context` may be null.
template <typename Work>
void WithContext(const char* context, const Work& work) {
  try {
    work();
  } catch (const Failure& failure) {
    if (!context) throw;
    throw Failure(failure.code(), context + std::string(": ") + failure.what());
  }
}

// Runs `work`, and returns what it throws as an error of the host's.
template <typename Work>
TenonError* Guard(const TenonHost& host, const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const Failure& failure) {
    return host.make_error(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return host.make_error(TENON_RESOURCE_EXHAUSTED, "out of host memory");
  } catch (const std::exception& error) {
    return host.make_error(TENON_INTERNAL, error.what());
  }
}

}  // namespace tenon::plugin
