// DeepSeek-V4's attention. One row is the key and the value of every head. A token sees the rows of the last few
// tokens, and pooled rows that each stand for a run of tokens: all of those, or the ones that an indexer chooses.
#pragma once

#include "model/blocks/latent_rows.h"
#include "model/blocks/stream_mix.h"

namespace sluice {

// up * (each group of heads times its own part of `down`)
struct GroupedOutput {
  Weight down;  // [groups * rank, a group's values]
  Weight up;
  int groups = 0;
  int rank = 0;
};

struct CompressedAttention {
  static constexpr Phase phase = Phase::attention;

  StreamMix entry;  // part of this block, with which a layer begins
  RmsNorm norm;
  int heads = 0;
  LowRankQuery query;
  LatentRows recent;
  LatentRows pooled;
  Indexer indexer;
  int chosen = 0;
  Weight sinks;
  GroupedOutput output;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

}  // namespace sluice
