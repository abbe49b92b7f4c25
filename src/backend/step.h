// One pass of a batch through the model, as the host describes it.
#pragma once

#include <cstdint>
#include <span>

namespace sluice {

// One sequence's part of a step. Sequences own consecutive rows of the step, in order.
struct StepSequence {
  int tokens = 0;                  // new in this step
  int position = 0;                // of the first new token, and so the number already stored
  std::span<const int32_t> pages;  // enough for position + tokens
  // For windowed layers. Indexed as `pages`, but valid only from the page where the first new token's window starts.
  std::span<const int32_t> window_pages;
  int state = 0;  // its slot of recurrent state
};

// The most tokens in a step that verifies drafts, over all its sequences.
inline constexpr int most_verified_tokens = 16;

// Which list of operations a step runs. A back end that records steps keeps them apart by it.
enum class Routine {
  model,
  // The model again, where some tokens are drafts and every row is an output. The CPU computes each token, to the bit,
  // as it would in a step of that token alone.
  verify,
  rewind,  // only the operations that update state
  draft,   // the prediction head or the draft model
};

struct Step {
  std::span<const int32_t> tokens;
  std::span<const StepSequence> sequences;
  std::span<const int32_t> output_rows;  // the rows whose logits are wanted: at most StepLimits::sequences
  // Part of a prefill that another budget would cut into other chunks. The CPU then computes every token in the one way
  // that does not depend on how many share its step.
  bool in_bulk = false;
  Routine routine = Routine::model;
};

// The largest extents that any operation of a step will have. They size a back end's scratch memory.
struct StepLimits {
  int tokens = 0;
  int sequences = 0;  // each token of a step that verifies counts as one
  int context = 0;    // tokens in the longest sequence
  int width = 0;      // of the residual stream
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int mlp_width = 0;  // 0 with no dense MLP
  int experts = 0;    // in one layer; 0 with none
  int chosen_experts = 0;
  int expert_width = 0;
  int input_width = 0;   // of any other product's input
  int latent_heads = 0;  // 0 with no latent attention
  int latent_width = 0;  // of a head, as a product by head reads it
  bool chooses_latents = false;
};

}  // namespace sluice
