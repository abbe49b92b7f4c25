// Each operation of latent attention as a sequence of kernels.
#pragma once

#include "cuda/kernels/latent_kernels.h"
#include "cuda/scratch.h"
#include "cuda/step_table.h"

namespace sluice::cuda {

// Of Scratch::latent.
uint64_t latent_scratch_bytes(const StepLimits& limits, int multiprocessors);

class GpuLatentOperations final : public LatentOperations {
 public:
  // `scratch` and `step` are always the current ones.
  GpuLatentOperations(Launcher& launcher, const Scratch& scratch, const StepTable& step)
      : launcher_(launcher), scratch_(scratch), step_(step) {}

  void project_heads(const ProjectHeads& op) override;
  void rotate_heads(const RotateHeads& op) override;
  void store(const StoreLatents& op) override;
  void choose(const ChooseLatents& op) override;
  void attend(const AttendLatents& op) override;
  void open_streams(const OpenStreams& op) override { launch_open_streams(launcher_, op); }
  void close_streams(const CloseStreams& op) override { launch_close_streams(launcher_, op); }

 private:
  Launcher& launcher_;
  const Scratch& scratch_;
  const StepTable& step_;
};

}  // namespace sluice::cuda
