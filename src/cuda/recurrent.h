// The recurrent operations, as the host functions that launch their kernels.
#pragma once

#include "backend/recurrent_operations.h"
#include "cuda/launcher.h"
#include "cuda/step_table.h"

namespace sluice::cuda {

void convolve(Launcher& launcher, const StepTable& step, const Convolve& op);
void scan(Launcher& launcher, const StepTable& step, const Scan& op);

}  // namespace sluice::cuda
