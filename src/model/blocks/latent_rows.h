// The parts that every kind of latent attention has: how its stored rows are made, and how some are chosen.
#pragma once

#include "backend/latent_operations.h"
#include "model/blocks/attention.h"

namespace sluice {

// Projects the block's input to rows, pools them if a row stands for several tokens, and stores them.
struct LatentRows {
  LatentMemory layout;  // but for its pages; with no width, there are no such rows
  Weight values;
  Weight gates;  // with the bias, where rows are pooled
  Weight position_bias;
  bool overlaps = false;
  RmsNorm norm;
  Weight norm_bias;
  Rope rope;
  int rotary_start = 0;
  bool stays_half = false;  // where other attention memory is in 8 bits

  int input_width() const { return (overlaps ? 2 : 1) * layout.width; }
  // Of temporary memory for each token, which `store` gives back.
  int temporary_floats() const { return (gates ? 2 : 1) * input_width(); }

  void add_weights(std::vector<Weight>& all) const;
  void add_needs(Needs& needs) const;
  // `also` has the same input, and so shares the product.
  LatentMemory store(Pass& pass, const RmsNorm& input_norm, const Projection* also = nullptr) const;
  // The layout, in the type that goes with `pages`.
  LatentMemory memory_in(const KeyValuePages& pages) const;
};

// A small attention with no values, whose scores choose the rows that the large one reads.
struct Indexer {
  LatentRows keys;
  Weight queries;  // from the block's low-rank query
  Weight head_weights;
  int heads = 0;  // 0 where there is no indexer

  int temporary_floats() const { return heads + std::max(keys.temporary_floats(), heads * keys.layout.width); }

  void add_weights(std::vector<Weight>& all) const;
  void add_needs(Needs& needs) const;
  void choose(Pass& pass, const RmsNorm& input_norm, const Rows& low_rank, const RmsNorm& low_rank_norm,
              const ChosenRows& chosen) const;
};

// up * norm(down * x), or up * x where there is no `down`.
struct LowRankQuery {
  Weight down;
  RmsNorm norm;
  Weight up;
  int rank = 0;
};

}  // namespace sluice
