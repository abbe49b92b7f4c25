// The elementwise operation: norms, gates and sums of rows.
#pragma once

#include "cpu/workspace.h"

namespace sluice::cpu {

void blend(Workspace& work, const Blend& op);

}  // namespace sluice::cpu
