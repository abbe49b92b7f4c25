// Keeps a drafter abreast of each sequence, and asks it for drafts.
//
// The drafter follows a prefill at once. It lags behind an answer until it is asked, or a few tokens have gathered, so
// that it costs little while drafts do not pay. It never lags across a full page, which others may share.
#pragma once

#include <span>
#include <vector>

#include "engine/stepper.h"
#include "model/drafter.h"

namespace sluice {

class Drafting {
 public:
  // What it takes of RAM, with the trails of that many sequences. 0 for a model with no drafter.
  static uint64_t host_bytes(const Model& model, int sequences);

  Drafting(const Model& model, const Checkpoint& checkpoint, const Drafter::Host& first, const Drafter::Host& last);

  // The sequence has gained that many tokens, which were the rows from `first_row` on of the last step.
  void follow(const Sequence& sequence, Trail& trail, int first_row, int tokens);
  void catch_up(const Sequence& sequence, Trail& trail);
  // As Stepper::draft. The sequence has room for them all.
  void draft(const Sequence& sequence, Trail& trail, std::span<int32_t> tokens);

 private:
  void align(Trail& trail, int position) const;
  int step_tokens() const { return std::min(Drafter::most_tokens, executor_.reserved().tokens); }
  void run(const Sequence& sequence, int position, std::span<const float> hidden, bool predicts);

  const Model& model_;
  Executor& executor_;
  Drafter drafter_;
  size_t hidden_width_;          // 0 for a draft model
  std::vector<int32_t> tokens_;  // of the drafter's next step
  std::vector<float> hidden_;    // [hidden_width_]
  std::vector<float> logits_;    // of the tokens that both models have
};

}  // namespace sluice
