// The router: from each token's state to its experts and their weights.
#pragma once

#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

void route(Workspace& work, const Step& step, const Route& op);

}  // namespace sluice::cpu
