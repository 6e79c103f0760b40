#pragma once

#include "abi.h"

namespace tenon::pjrt {

void Execute(ExecuteArguments& call);

void CreateContext(CreateContextArguments& call);
void DestroyContext(Action<ExecuteContext>& call);

}  // namespace tenon::pjrt
