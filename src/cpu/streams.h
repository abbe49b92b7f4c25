// Several residual streams on the CPU.
#pragma once

#include "backend/stream_operations.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

void open_streams(Workspace& work, const OpenStreams& op);
void close_streams(Workspace& work, const CloseStreams& op);

}  // namespace sluice::cpu
