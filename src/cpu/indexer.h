// The choice of the rows that each token attends to, on the CPU.
#pragma once

#include "backend/latent_operations.h"
#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

uint64_t indexer_scratch_bytes(const StepLimits& limits);
void choose_latents(Workspace& work, const Step& step, const ChooseLatents& op);

}  // namespace sluice::cpu
