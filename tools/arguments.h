#pragma once

#include <vector>

#include "session.h"

namespace tenon::tools {

// An array of the right shape for each parameter: from the files on the command line, in order, and
// for the rest made up if the flags say so, or else from the snapshot, which may be null. Tokens
// take no file.
std::vector<HostArray> GatherArguments(const Flags& flags, const Session& session, Ports parameters,
                                       const TenonSnapshotInfo* snapshot);

Buffers UploadArguments(const Session& session, const std::vector<HostArray>& arrays,
                        Ports parameters);

}  // namespace tenon::tools
