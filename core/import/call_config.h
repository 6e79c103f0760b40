// A custom call's backend_config, where that is a dictionary.
#pragma once

#include "core/base/status.h"
#include "core/import/source_module.h"

namespace tenon::source {

// Sets its text, and its typed form.
absl::Status ImportCallConfig(const Attribute& config, Attributes& attrs);

// Gives a composite's call what a plugin needs in order to claim it, unless that is too large.
void MarkComposite(const Operation& composite, Attributes& attrs);

}  // namespace tenon::source
