// Grouped attention with rotary positions, and its four projections.
#pragma once

#include "model/pass.h"

namespace sluice {

struct Heads {
  int query = 0;
  int key_value = 0;
  int size = 0;
};

struct AttentionMatrices {
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  Linear gate;  // if present, the sigmoid of this scales the heads' results
};

// Over each head or over the whole projection, as the weights' length says.
struct QueryKeyNorms {
  RmsNorm query;
  RmsNorm key;
};

struct Rope {
  Weight frequencies;  // none for no rotation
  RotaryPairs pairs = RotaryPairs::halves;
  float magnitude = 1;

  Rotary in(const Pass& pass) const {
    return {pass.floats(frequencies), frequencies ? 2 * pass.matrix(frequencies).shape.columns : 0, pairs, magnitude};
  }
};

// The tokens that one token sees.
struct Window {
  int tokens = 0;        // 0 for all
  bool chunked = false;  // from the last multiple of `tokens` on
  // In ordinary pages. A model whose layers all have windows needs that, since the prefix cache knows those pages.
  bool keeps_all = false;
};

struct Attention {
  static constexpr Phase phase = Phase::attention;

  RmsNorm norm;
  Heads heads;
  AttentionMatrices matrices;
  QueryKeyNorms query_key_norms;
  Rope rope;
  float clamp = 0;  // on queries, keys and values; 0 for none
  Window window;
  float score_scale = 0;  // 0 for the usual 1 / sqrt(head size)
  float residual_scale = 1;
  Weight sinks;
  QueryGrowth growth;
  RmsNorm value_norm;
  RmsNorm output_norm;  // on the block's result, before it joins the residual

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;

 private:
  bool keeps_window() const { return window.tokens > 0 && !window.keeps_all; }
  uint64_t share_bytes(PageType type) const {
    return uint64_t{1} * heads.key_value * head_page_bytes(type, heads.size);
  }
};

}  // namespace sluice
