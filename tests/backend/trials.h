// Each trial runs an operation on seeded inputs, and measures the result against the reference arithmetic.
#pragma once

#include <vector>

#include "backend/rig.h"

namespace sluice::testing {

struct ProjectionTrial {
  std::vector<MatrixShape> matrices;
  int tokens = 1;
  bool norm = false;
  bool bias = false;
  bool accumulate = false;
  float scale = 1;
  float input_size = 1;
};

Outcome try_projection(Rig& rig, const ProjectionTrial& trial);

struct BlendTrial {
  int rows = 1;
  int width = 0;
  bool in = true;
  int norm_width = 0;  // 0 for no norm
  int norm_group = 0;
  int gate_width = 0;  // 0 for no gates
  Gating gating = Gating::plain;
  bool gates_first = false;
  bool addend = false;
  float scale = 1;
  float cap = 0;
  Rows Blend::* overwritten = nullptr;  // the input that is the output too
};

Outcome try_blend(Rig& rig, const BlendTrial& trial);

struct FeedForwardTrial {
  TensorType gate = TensorType::f32;
  TensorType up = gate;
  TensorType down = gate;
  int tokens = 1;
  int width = 256;
  int hidden_width = 256;
  int experts = 0;  // 0 for a dense MLP
  int chosen = 0;
  float input_size = 1;  // the hidden activations are about its square
  bool feed = false;     // the experts come through a ShuffledFeed
  bool linked = false;   // or through the link of an accelerator
  bool gated = true;
  Activation activation;
  bool biases = false;     // for experts
  bool own_input = false;  // a dense MLP reads other rows than the residual
};

// The error is that of what the block adds to the residual.
Outcome try_feed_forward(Rig& rig, const FeedForwardTrial& trial);

// Invalid experts and NaN, so that a routing left unwritten shows.
Routing blank_routing(Rig& rig, int tokens, int chosen);

struct RoutingTrial {
  MatrixShape router;
  int tokens = 1;
  int chosen = 2;
  bool renormalise = false;
  Score score = Score::softmax;
  bool bias = false;
  bool choice_bias = false;
  bool expert_scales = false;
  int groups = 1;
  int chosen_groups = 1;
  bool fixed = false;
};

// Covers the normed rows, the weights, and that each expert is as likely as the one that belongs in its place.
Outcome try_routing(Rig& rig, const RoutingTrial& trial);

enum class NormSpan { none, head, row };

struct AttentionTrial {
  // steps[i][s] is the number of new tokens that sequence s has in step i; with 0 it sits that step out.
  std::vector<std::vector<int>> steps;
  int heads = 4;
  int kv_heads = 2;
  int head_size = 32;
  int rotary_width = head_size;
  RotaryPairs pairs = RotaryPairs::halves;
  float magnitude = 1;
  NormSpan norms = NormSpan::none;
  float clamp = 0;
  int window = 0;
  bool chunked = false;
  bool windowed = false;  // the pages are window pages, and those behind the window are invalid
  bool value_norm = false;
  bool sinks = false;
  QueryGrowth growth;
  PageType page_type = PageType::f16;
};

// The pages are scattered, and full of NaN to begin with.
Outcome try_attention(Rig& rig, const AttentionTrial& trial);

}  // namespace sluice::testing
