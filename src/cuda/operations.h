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
// The first half of a Route. The second is launch_choice, or a mix_experts that can choose inline.
Choice score(Launcher& launcher, const Scratch& scratch, const Route& op);
bool can_choose_inline(const MixExperts& op, const Choice& choice);
void mix_experts(Launcher& launcher, const Scratch& scratch, const MixExperts& op, const Choice& choice = {});

// The two halves of mix_experts. The first computes only the experts that the table has, and may come many times.
void multiply_wave(Launcher& launcher, const Scratch& scratch, const MixExperts& op);
void combine_waves(Launcher& launcher, const Scratch& scratch, const MixExperts& op, const HostShare& host);

}  // namespace sluice::cuda
