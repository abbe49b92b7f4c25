// The CPU's attention over paged memory.
#pragma once

#include "backend/step.h"
#include "cpu/rotary_table.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

uint64_t attention_scratch_bytes(const StepLimits& limits);

void attend(Workspace& work, RotaryTable& angles, const Step& step, const Attend& op);

}  // namespace sluice::cpu
