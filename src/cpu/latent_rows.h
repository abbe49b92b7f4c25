// What comes before latent attention on the CPU: products and rotations by head, and the rows that it stores.
#pragma once

#include "backend/latent_operations.h"
#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

// One row of the step.
struct StepToken {
  const StepSequence* sequence;
  int position;
};

// [tokens], in scratch memory.
std::span<const StepToken> list_tokens(Workspace& work, const Step& step);

// Copies a stored row to `out`, whatever its type.
void read_latent(const Kernels& kernels, const LatentMemory& memory, const StepSequence& sequence, int row, Half* out);

uint64_t latent_rows_scratch_bytes(const StepLimits& limits);

void project_heads(Workspace& work, const ProjectHeads& op);
void rotate_heads(Workspace& work, const Step& step, const RotateHeads& op);
void store_latents(Workspace& work, const Step& step, const StoreLatents& op);

}  // namespace sluice::cpu
