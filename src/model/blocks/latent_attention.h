// DeepSeek-V3's attention, which stores one short row for each token, and never expands it to keys and values.
//
// A head's key is key_up * latent, so query . key = (key_up' * query) . latent: each query is carried into the latent's
// space instead, and each result out of it by `value_up`. Position rides on a last few values, which all heads share.
#pragma once

#include "model/blocks/latent_rows.h"

namespace sluice {

struct LatentHeads {
  int count = 0;
  int plain = 0;  // values of a query that are not rotated; they come first
  int rotated = 0;
  int latent = 0;
  int value = 0;
};

struct LatentAttention {
  static constexpr Phase phase = Phase::attention;

  RmsNorm norm;
  LatentHeads heads;
  LowRankQuery query;
  LatentRows rows;
  Weight key_up;    // [heads * latent, plain]
  Weight value_up;  // [heads * value, latent]
  Weight output;
  float score_scale = 1;
  int chosen = 0;   // the tokens that each attends to; 0 for all
  Indexer indexer;  // with none, they are those that an earlier block chose

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

}  // namespace sluice
