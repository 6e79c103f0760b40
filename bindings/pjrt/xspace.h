// Writes a trace in the format of XLA's profiler.
#pragma once

#include <string>

#include "c_api/tenon_report.h"

namespace tenon::pjrt {

// A serialised XSpace message.
std::string AsXSpace(const TenonTrace& trace);

}  // namespace tenon::pjrt
