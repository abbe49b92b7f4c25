// Attention over latent rows on the CPU.
#pragma once

#include "backend/latent_operations.h"
#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

uint64_t latent_attention_scratch_bytes(const StepLimits& limits, int threads);
void attend_latents(Workspace& work, const Step& step, const AttendLatents& op);

}  // namespace sluice::cpu
