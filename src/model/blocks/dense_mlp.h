// A feed-forward network that every token passes through.
#pragma once

#include "model/pass.h"

namespace sluice {

// Without a gate matrix, the activation is the square of ReLU.
enum class Gated { no, yes };

struct MlpMatrices {
  Weight gate;
  Weight up;
  Weight down;
  int width = 0;  // of the hidden layer

  // All of the operation but its input's norm, its scale and its activation.
  GatedMlp operation(const Pass& pass, const Rows& in, const Rows& sum) const;
};

struct DenseMlp {
  static constexpr Phase phase = Phase::expert_matmul;

  RmsNorm norm;
  MlpMatrices matrices;
  Activation activation;
  float residual_scale = 1;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const { add_to(pass.residual, pass); }
  void add_to(const Rows& sum, Pass& pass) const;
};

}  // namespace sluice
