#include "error.h"

#include <memory>
#include <new>

#include "views.h"

namespace tenon::pjrt {
namespace {

constexpr ErrorMethods kMethods = {
    .size = sizeof(ErrorMethods),
    .instance_size = sizeof(Error),
    .destroy = [](Error* error) { delete error; },
    .message =
        [](const Error* error, const char** text, size_t* size) {
          *text = error->message.data();
          *size = error->message.size();
        },
    .code = [](const Error* error) -> int32_t { return error->code; },
    .visit_payloads = [](const Error*, void*, void*) {},
};

}  // namespace

Error::Error(TenonCode code, std::string message)
    : methods(&kMethods), code(code), message(std::move(message)) {}

Error* Adopt(TenonError* error) {
  if (error == nullptr) return nullptr;
  const Owned<TenonError, tenon_error_destroy> owned(error);
  return new Error(tenon_error_code(error), tenon_error_message(error));
}

void Check(TenonError* error) {
  if (error != nullptr) throw std::move(*std::unique_ptr<Error>(Adopt(error)));
}

Error* NewError(int32_t code, const char* message, size_t size) {
  return new Error(static_cast<TenonCode>(code), {message, size});
}

TenonError* ToTenonError(Error* error) {
  if (error == nullptr) return nullptr;
  TenonError* converted = tenon_error_create(error->code, error->message.c_str());
  delete error;
  return converted;
}

Error* CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return new Error(error);
  } catch (const std::bad_alloc&) {
    return new Error(TENON_RESOURCE_EXHAUSTED, "the host is out of memory");
  } catch (const std::exception& exception) {
    return new Error(TENON_INTERNAL, exception.what());
  }
}

}  // namespace tenon::pjrt
