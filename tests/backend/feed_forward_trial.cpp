#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "backend/linked_mix.h"
#include "backend/shuffled_feed.h"
#include "backend/trials.h"

namespace sluice::testing {
namespace {

constexpr float block_scale = 0.75F;

Expert random_expert(Rig& rig, const FeedForwardTrial& trial) {
  const int gate_rows = trial.gated ? trial.hidden_width : 0;
  const auto bias = [&](int rows) { return rig.uniform(trial.biases ? rows : 0, -1, 1); };
  return {rig.random_weights({trial.gate, gate_rows, trial.width}),
          rig.random_weights({trial.up, trial.hidden_width, trial.width}),
          rig.random_weights({trial.down, trial.width, trial.hidden_width}),
          bias(gate_rows),
          bias(trial.hidden_width),
          bias(trial.width)};
}

double activated(const Activation& activation, double gate, double up) {
  const double limit = activation.limit;
  gate = std::min(gate, limit);
  return gate * sigmoid(gate * (activation.linear + activation.cubic * gate * gate)) *
         (std::clamp(up, -limit, limit) + activation.up_offset);
}

void add_expert(Vector& sum, const Expert& expert, const Activation& activation, const Vector& x, double weight) {
  Vector hidden = plus(product(expert.up, x), expert.up_bias);
  const Vector gates = plus(product(expert.gate, x), expert.gate_bias);
  for (size_t i = 0; i < hidden.size(); ++i) {
    hidden[i] = gates.empty() ? std::pow(std::max(hidden[i], 0.0), 2) : activated(activation, gates[i], hidden[i]);
  }
  const Vector out = plus(product(expert.down, hidden), expert.down_bias);
  for (size_t i = 0; i < sum.size(); ++i) {
    sum[i] += weight * out[i];
  }
}

Matrix place_gate(Rig& rig, const Expert& expert) {
  return expert.gate.shape.rows > 0 ? rig.place(expert.gate) : Matrix{};
}

ExpertBiases place_biases(Rig& rig, const std::vector<Expert>& experts) {
  const auto place = [&](std::vector<float> Expert::* bias) {
    std::vector<float> all;
    for (const Expert& expert : experts) {
      all.insert(all.end(), (expert.*bias).begin(), (expert.*bias).end());
    }
    return rig.copy(all);
  };
  return {place(&Expert::gate_bias), place(&Expert::up_bias), place(&Expert::down_bias)};
}

// Returns the routing that the back end chose: the reference follows it, since a near tie may fall either way.
Routing run_experts(Rig& rig, const FeedForwardTrial& trial, const std::vector<Expert>& experts, const Rows& residual,
                    const Norm& norm) {
  const Route route{.in = residual,
                    .norm = norm,
                    .router = rig.place(rig.random_weights({TensorType::f32, trial.experts, trial.width})),
                    .renormalise = true,
                    .normed = rig.blank_rows(trial.tokens, trial.width),
                    .routing = blank_routing(rig, trial.tokens, trial.chosen)};
  std::vector<ExpertWeights> placed(trial.experts);
  for (int i = 0; i < trial.experts && !trial.feed && !trial.linked; ++i) {
    placed[i] = {place_gate(rig, experts[i]).data, rig.place(experts[i].up).data, rig.place(experts[i].down).data};
  }
  ExpertWeights* table = rig.copy(placed);

  rig.backend().route(route);
  std::optional<ShuffledFeed> feed;
  if (trial.feed) {
    feed.emplace(experts, rig.fetch(route.routing.experts, static_cast<size_t>(trial.tokens) * trial.chosen), table);
  }
  const MixExperts op{.in = route.normed,
                      .routing = route.routing,
                      .experts = trial.experts,
                      .gate = trial.gated ? experts[0].gate.shape : MatrixShape{},
                      .up = experts[0].up.shape,
                      .down = experts[0].down.shape,
                      .table = table,
                      .feed = feed ? &*feed : nullptr,
                      .scale = block_scale,
                      .residual = residual,
                      .activation = trial.activation,
                      .biases = place_biases(rig, experts)};
  if (trial.linked) {
    mix_through_link(dynamic_cast<Accelerator&>(rig.backend()), op, experts,
                     [&](Vector& sum, const Expert& expert, const Vector& x, double weight) {
                       add_expert(sum, expert, trial.activation, x, weight);
                     });
  } else {
    rig.backend().mix_experts(op);
  }
  return route.routing;
}

Routing run_dense(Rig& rig, const FeedForwardTrial& trial, const Expert& mlp, const Rows& in, const Rows& residual,
                  const Norm& norm) {
  rig.backend().gated_mlp({residual, norm, place_gate(rig, mlp), rig.place(mlp.up), rig.place(mlp.down), block_scale,
                           in, trial.activation});
  return {rig.copy(std::vector<int32_t>(residual.count, 0)), rig.copy(std::vector(residual.count, 1.0F)), 1};
}

}  // namespace

Outcome try_feed_forward(Rig& rig, const FeedForwardTrial& trial) {
  StepLimits limits = plain_limits(trial.tokens, trial.width);
  (trial.experts == 0 ? limits.mlp_width : limits.expert_width) = trial.hidden_width;
  limits.experts = trial.experts;
  limits.chosen_experts = trial.chosen;
  rig.backend().reserve(limits);

  const std::vector<float> before = rig.uniform(static_cast<size_t>(trial.tokens) * trial.width, -1, 1);
  const std::vector<float> norm_weight = rig.uniform(trial.width, 0.5F * trial.input_size, 1.5F * trial.input_size);
  std::vector<Expert> experts(std::max(trial.experts, 1));
  std::ranges::generate(experts, [&] { return random_expert(rig, trial); });

  const std::vector<float> input = trial.own_input ? rig.uniform(before.size(), -1, 1) : before;
  const Rows in = trial.own_input ? rig.rows(input, trial.width) : Rows{};
  const Rows residual = rig.rows(before, trial.width);
  const Norm norm = rig.place_norm(norm_weight);
  const Routing routing = trial.experts == 0 ? run_dense(rig, trial, experts[0], in, residual, norm)
                                             : run_experts(rig, trial, experts, residual, norm);
  const std::vector<int32_t> chosen = rig.fetch(routing.experts, static_cast<size_t>(trial.tokens) * routing.chosen);
  const std::vector<float> weights = rig.fetch(routing.weights, chosen.size());
  std::vector<float> added = rig.fetch(residual);
  std::ranges::transform(added, before, added.begin(), std::minus());

  Outcome outcome;
  for (int token = 0; token < trial.tokens; ++token) {
    const Vector x = normed(widened(row_of(input, token, trial.width)), norm_weight, test_epsilon);
    Vector expected(trial.width);
    for (int pair = token * routing.chosen; pair < (token + 1) * routing.chosen; ++pair) {
      add_expert(expected, experts.at(chosen[pair]), trial.activation, x, block_scale * weights[pair]);
    }
    outcome.add_row(row_of(added, token, trial.width), expected);
  }
  return outcome;
}

}  // namespace sluice::testing
