#include "commands.h"
#include "failure.h"

namespace tenon::tools {

void ExplainCommand(const Flags& /*flags*/) { Fail("this command is not built yet"); }

}  // namespace tenon::tools
