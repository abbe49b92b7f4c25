// A router that sends each token to a few of many feed-forward networks, and perhaps one that all tokens share.
#pragma once

#include "model/blocks/dense_mlp.h"

namespace sluice {

// Whether the chosen experts keep their scores as weights, or share a total of 1.
enum class Weighting { as_scored, renormalised };

// Route says what each part does.
struct Router {
  Weight matrix;
  int chosen = 0;
  Weighting weighting = Weighting::as_scored;
  Score score = Score::softmax;
  Weight bias;
  Weight choice_bias;
  Weight expert_scales;
  int groups = 1;
  int chosen_groups = 1;
  Weight fixed;     // not in a model's last block, which may see only some of the step's tokens
  float scale = 1;  // on the routed experts' sum
};

struct ExpertLayer {
  int index = 0;  // in Model::experts
  int count = 0;
  MatrixShape gate;
  MatrixShape up;
  MatrixShape down;
};

struct ExpertBiasWeights {
  Weight gate;
  Weight up;
  Weight down;

  ExpertBiases in(std::span<const Matrix> weights) const;
};

struct SharedExpert {
  MlpMatrices matrices;  // none if their width is 0
  Weight gate;           // one row: the sigmoid of its product scales the result
};

// Into a narrower space where the routed experts work, and back.
struct LatentProjections {
  Linear down;
  Linear up;
};

struct RoutedExperts {
  static constexpr Phase phase = Phase::expert_matmul;

  RmsNorm norm;
  Router router;
  ExpertLayer experts;
  ExpertBiasWeights biases;
  SharedExpert shared;
  LatentProjections latent;
  Activation activation;
  bool weighs_input = false;  // of a token's one expert, in place of its output
  float residual_scale = 1;

  std::vector<Weight> weights() const;
  void add_needs(Needs& needs) const;
  void run(Pass& pass) const;
  const RoutedExperts* routed() const { return this; }

  // Applies this block's router to the residual as it stands. An earlier layer may, to guess what this one will need.
  // The choice goes to `kept`, or to temporary memory.
  Route route(Pass& pass, int32_t* kept = nullptr) const;
  // sum += scale * the chosen experts' results for `in`
  void mix(Pass& pass, const Routing& routing, const Rows& in, float scale, const Rows& sum) const;

 private:
  void add_shared_expert(Pass& pass, const Rows& in) const;
};

}  // namespace sluice
