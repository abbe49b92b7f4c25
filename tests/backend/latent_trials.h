// Trials of latent attention and of residual streams, as those of trials.h.
#pragma once

#include <vector>

#include "backend/rig.h"

namespace sluice::testing {

struct HeadTrial {
  MatrixShape head;  // one head's matrix
  int heads = 3;
  int tokens = 1;
  int unused = 0;  // values at the end of each head of the input
};

Outcome try_head_projection(Rig& rig, const HeadTrial& trial);

struct LatentTrial {
  std::vector<std::vector<int>> steps;  // as AttentionTrial has them
  int heads = 4;
  int value_width = 32;
  int tail_width = 16;  // with 0, the values are rotated, the queries normed, and the results turned back
  RotaryPairs pairs = RotaryPairs::neighbours;
  int window = 0;  // of a second memory, which comes with sinks
  int ratio = 1;   // 0 for the window alone
  bool overlaps = false;
  int chosen = 0;  // 0 for no indexer
  int index_heads = 3;
  int index_width = 32;
  PageType page_type = PageType::f16;
};

// Rotates, stores, chooses and attends. The error also covers how far a chosen row's score falls short of the best.
// Pages and states are scattered, and full of NaN to begin with.
Outcome try_latent_attention(Rig& rig, const LatentTrial& trial);

// Opens the streams, adds to the residual, and closes them. Covers the residual and the new streams.
Outcome try_streams(Rig& rig, int tokens, int streams, int width);

}  // namespace sluice::testing
