#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "backend/trials.h"
#include "base/sizes.h"

namespace sluice::testing {
namespace {

constexpr int vocabulary = 11;
constexpr double impossible = -std::numeric_limits<double>::infinity();

// The host's copy of a router's operands. Those that the trial lacks are empty.
struct Router {
  Weights matrix;
  std::vector<float> bias;
  std::vector<float> choice_bias;
  std::vector<float> expert_scales;
  std::vector<float> fixed;
};

Router random_router(Rig& rig, const RoutingTrial& trial) {
  const int experts = trial.router.rows;
  Router router{rig.random_weights(trial.router), rig.uniform(trial.bias ? experts : 0, -1, 1),
                rig.uniform(trial.choice_bias ? experts : 0, -0.3F, 0.3F),
                rig.uniform(trial.expert_scales ? experts : 0, 0.5F, 2)};
  std::vector<float> all(experts);
  std::iota(all.begin(), all.end(), 0.0F);
  for (int token = 0; trial.fixed && token < vocabulary; ++token) {
    std::ranges::shuffle(all, rig.random());
    router.fixed.insert(router.fixed.end(), all.begin(), all.begin() + trial.chosen);
  }
  return router;
}

int32_t token_of(int row) { return (3 + 7 * row) % vocabulary; }

void route_in_a_step(Rig& rig, const Route& op) {
  std::vector<int32_t> tokens(op.in.count);
  for (int row = 0; row < op.in.count; ++row) {
    tokens[row] = token_of(row);
  }
  const std::vector<int32_t> pages(ceil_div(op.in.count, page_tokens));
  const StepSequence sequence{.tokens = op.in.count, .pages = pages};
  rig.backend().run({.tokens = tokens, .sequences = {&sequence, 1}}, [&] { rig.backend().route(op); });
}

Vector scores_of(Score score, Vector logits) {
  for (double& x : logits) {
    x = score == Score::softmax   ? std::exp(x)
        : score == Score::sigmoid ? sigmoid(x)
                                  : std::sqrt(std::log1p(std::exp(x)));
  }
  const double sum = score == Score::softmax ? std::reduce(logits.begin(), logits.end()) : 1;
  std::ranges::transform(logits, logits.begin(), [&](double x) { return x / sum; });
  return logits;
}

Vector largest(Vector values, int count) {
  std::ranges::sort(values, std::greater());
  values.resize(count);
  return values;
}

Vector within_best_groups(Vector merits, const RoutingTrial& trial) {
  const int size = trial.router.rows / trial.groups;
  Vector sums(trial.groups);
  for (int group = 0; group < trial.groups; ++group) {
    const Vector best = largest({merits.begin() + group * size, merits.begin() + (group + 1) * size}, 2);
    sums[group] = best[0] + best[1];
  }
  const double least_sum = largest(sums, trial.chosen_groups).back();
  for (size_t expert = 0; expert < merits.size(); ++expert) {
    if (sums[expert / size] < least_sum) {
      merits[expert] = impossible;
    }
  }
  return merits;
}

// Compares merits and not experts, since a near tie may fall either way.
void add_choice(Outcome& outcome, Vector merits, std::span<const int32_t> chosen) {
  const Vector best = largest(merits, static_cast<int>(chosen.size()));
  std::vector<float> picked(chosen.size());
  std::ranges::transform(chosen, picked.begin(), [&](int32_t expert) {
    return static_cast<float>(std::exchange(merits.at(expert), impossible));  // it cannot be picked twice
  });
  outcome.add_row(picked, best);
}

Vector weights_of(const Router& router, const Vector& scores, std::span<const int32_t> chosen, bool renormalise) {
  Vector weights(chosen.size());
  std::ranges::transform(chosen, weights.begin(), [&](int32_t expert) { return scores.at(expert); });
  const double sum = renormalise ? std::reduce(weights.begin(), weights.end()) : 1;
  for (size_t slot = 0; slot < chosen.size(); ++slot) {
    weights[slot] *= (router.expert_scales.empty() ? 1 : router.expert_scales[chosen[slot]]) / sum;
  }
  return weights;
}

}  // namespace

Routing blank_routing(Rig& rig, int tokens, int chosen) {
  const size_t pairs = static_cast<size_t>(tokens) * chosen;
  return {rig.copy(std::vector<int32_t>(pairs, -1)), rig.blank_rows(tokens, chosen).data, chosen};
}

Outcome try_routing(Rig& rig, const RoutingTrial& trial) {
  const int width = trial.router.columns;
  StepLimits limits = plain_limits(trial.tokens, width);
  limits.experts = trial.router.rows;
  limits.chosen_experts = trial.chosen;
  limits.expert_width = width_multiple;
  rig.backend().reserve(limits);

  const std::vector<float> in = rig.uniform(static_cast<size_t>(trial.tokens) * width, -1, 1);
  const std::vector<float> norm_weight = rig.random_norm_weight(width);
  const Router router = random_router(rig, trial);
  const Route op{.in = rig.rows(in, width),
                 .norm = rig.place_norm(norm_weight),
                 .router = rig.place(router.matrix),
                 .renormalise = trial.renormalise,
                 .normed = rig.blank_rows(trial.tokens, width),
                 .routing = blank_routing(rig, trial.tokens, trial.chosen),
                 .score = trial.score,
                 .bias = rig.copy(router.bias),
                 .choice_bias = rig.copy(router.choice_bias),
                 .expert_scales = rig.copy(router.expert_scales),
                 .groups = trial.groups,
                 .chosen_groups = trial.chosen_groups,
                 .fixed = rig.copy(router.fixed)};
  route_in_a_step(rig, op);
  const std::vector<float> normed_rows = rig.fetch(op.normed);
  const std::vector<int32_t> experts = rig.fetch(op.routing.experts, static_cast<size_t>(trial.tokens) * trial.chosen);
  const std::vector<float> weights = rig.fetch(op.routing.weights, experts.size());

  Outcome outcome;
  for (int row = 0; row < trial.tokens; ++row) {
    const Vector x = normed(widened(row_of(in, row, width)), norm_weight, test_epsilon);
    outcome.add_row(row_of(normed_rows, row, width), x);
    const Vector scores = scores_of(trial.score, plus(product(router.matrix, x), router.bias));
    const auto chosen = std::span(experts).subspan(row * trial.chosen, trial.chosen);
    if (trial.fixed) {
      outcome.add_row(row_of(router.fixed, token_of(row), trial.chosen), {chosen.begin(), chosen.end()});
    } else {
      add_choice(outcome, within_best_groups(plus(scores, router.choice_bias), trial), chosen);
    }
    outcome.add_row(row_of(weights, row, trial.chosen), weights_of(router, scores, chosen, trial.renormalise));
  }
  return outcome;
}

}  // namespace sluice::testing
