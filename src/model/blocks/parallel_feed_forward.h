// A dense network and routed experts side by side, each between norms of its own, as Gemma 4 has them.
#pragma once

#include <optional>

#include "model/blocks/routed_experts.h"

namespace sluice {

// residual = scale * (residual + output_norm(dense_norm(dense) + sparse_norm(experts)))
struct ParallelFeedForward {
  static constexpr Phase phase = Phase::expert_matmul;

  DenseMlp dense;
  RmsNorm output_norm;
  float scale = 1;
  std::optional<RoutedExperts> sparse;  // its norm is the router's alone
  RmsNorm experts_input_norm;
  RmsNorm dense_norm;
  RmsNorm sparse_norm;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
  const RoutedExperts* routed() const { return sparse ? &*sparse : nullptr; }
};

}  // namespace sluice
