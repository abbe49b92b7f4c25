// The CPU back end's latent operations.
#pragma once

#include <algorithm>

#include "cpu/indexer.h"
#include "cpu/latent_attention.h"
#include "cpu/latent_rows.h"
#include "cpu/streams.h"

namespace sluice::cpu {

class HostLatentOperations final : public LatentOperations {
 public:
  // `step` is always the current one, and `attended` the same as attention takes it.
  HostLatentOperations(Workspace& work, const Step& step, const Step& attended)
      : work_(work), step_(step), attended_(attended) {}

  uint64_t scratch_bytes(const StepLimits& limits) const {
    if (limits.latent_heads == 0) {
      return 0;
    }
    return std::max({latent_rows_scratch_bytes(limits), indexer_scratch_bytes(limits),
                     latent_attention_scratch_bytes(limits, work_.pool.threads())});
  }

  void project_heads(const ProjectHeads& op) override { cpu::project_heads(cleared(), op); }
  void rotate_heads(const RotateHeads& op) override { cpu::rotate_heads(cleared(), step_, op); }
  void store(const StoreLatents& op) override { store_latents(cleared(), step_, op); }
  void choose(const ChooseLatents& op) override { choose_latents(cleared(), step_, op); }
  void attend(const AttendLatents& op) override { attend_latents(cleared(), attended_, op); }
  void open_streams(const OpenStreams& op) override { cpu::open_streams(work_, op); }
  void close_streams(const CloseStreams& op) override { cpu::close_streams(work_, op); }

 private:
  Workspace& cleared() {
    work_.scratch.clear();
    return work_;
  }

  Workspace& work_;
  const Step& step_;
  const Step& attended_;
};

}  // namespace sluice::cpu
