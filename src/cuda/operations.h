// Each operation as a sequence of kernels, chosen by its number of tokens.
#pragma once

#include "backend/operations.h"
#include "cuda/launcher.h"
#include "cuda/scratch.h"
#include "cuda/step_table.h"

namespace sluice::cuda {

void project(Launcher& launcher, const Scratch& scratch, const Project& op);
void attend(Launcher& launcher, const Scratch& scratch, const StepTable& step, const Attend& op);
void gated_mlp(Launcher& launcher, const Scratch& scratch, const GatedMlp& op);
void route(Launcher& launcher, const Scratch& scratch, const StepTable& step, const Route& op);
void mix_experts(Launcher& launcher, const Scratch& scratch, const MixExperts& op);

// The two halves of mix_experts. The first computes only the experts that the table has, and may come many times.
void multiply_wave(Launcher& launcher, const Scratch& scratch, const MixExperts& op);
void combine_waves(Launcher& launcher, const Scratch& scratch, const MixExperts& op, const HostShare& host);

}  // namespace sluice::cuda
