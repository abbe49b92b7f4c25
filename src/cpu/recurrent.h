// The recurrent operations, shared out among the threads by sequence and by channel or head.
#pragma once

#include "backend/step.h"
#include "cpu/recurrent_kernels.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

void convolve(Workspace& work, const RecurrentKernels& kernels, const Step& step, const Convolve& op);
void scan(Workspace& work, const RecurrentKernels& kernels, const Step& step, const Scan& op);

}  // namespace sluice::cpu
