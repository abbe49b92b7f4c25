// The CPU's feed-forward operations: a dense MLP, and the mixture of experts.
#pragma once

#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

uint64_t feed_forward_scratch_bytes(const StepLimits& limits);
uint64_t feed_forward_panel_bytes(const StepLimits& limits);

void gated_mlp(Workspace& work, const GatedMlp& op);
void mix_experts(Workspace& work, const MixExperts& op);

}  // namespace sluice::cpu
