// Steps through which a device deals with the host or with other devices.
#pragma once

#include "core/plan/actions.h"

namespace tenon {

// Whether the op is a send, a recv, a feed, a collective or device_id.
bool IsExchange(const Op& op);
// Whether an exchange needs other devices.
bool Communicates(const Op& op);

Step StepOfExchange(const Action& action);

}  // namespace tenon
