// What stands between two sub-layers in a model with several residual streams: it adds the earlier one's result to the
// streams, and makes the later one's input from them. Sub-layers then need not know of streams.
#pragma once

#include "model/pass.h"

namespace sluice {

struct StreamMix {
  static constexpr Phase phase = Phase::expert_matmul;

  // The first starts each stream from the embedding, and the last makes the head's input.
  enum class Place { first, between, last };

  Place place = Place::between;
  int streams = 0;
  RmsNorm norm;  // of all streams together
  Weight matrix;
  Weight scales;
  Weight bias;
  float epsilon = 0;
  int rounds = 0;

  int logits() const { return place == Place::last ? streams : (2 + streams) * streams; }

  std::vector<Weight> weights() const { return {norm.weight, matrix, scales, bias}; }
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
};

}  // namespace sluice
