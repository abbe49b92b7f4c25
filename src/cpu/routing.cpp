#include "cpu/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/choice_reviser.h"
#include "cpu/products.h"

namespace sluice::cpu {
namespace {

float finite(float score) { return std::isnan(score) ? no_score : std::clamp(score, no_score, -no_score); }

// An insertion sort that keeps only the best few: most merits lose to the last of them at once.
void choose_best(std::span<const float> merits, std::span<int32_t> best) {
  const auto chosen = static_cast<int>(best.size());
  for (int index = 0; index < std::ssize(merits); ++index) {
    int rank = std::min(index, chosen);
    for (; rank > 0 && merits[index] > merits[best[rank - 1]]; --rank) {
      if (rank < chosen) {
        best[rank] = best[rank - 1];
      }
    }
    if (rank < chosen) {
      best[rank] = index;
    }
  }
}

void strike_out_lesser_groups(const Route& op, std::span<float> merits) {
  const size_t size = merits.size() / op.groups;
  std::array<float, expert_group_limit> sums{};
  for (int group = 0; group < op.groups; ++group) {
    const std::span<const float> members = merits.subspan(group * size, size);
    std::array<int32_t, 2> best{};
    choose_best(members, best);
    sums[group] = members[best[0]] + members[best[1]];
  }
  std::array<int32_t, expert_group_limit> ranking{};
  choose_best(std::span(sums).first(op.groups), std::span(ranking).first(op.groups));
  for (int rank = op.chosen_groups; rank < op.groups; ++rank) {
    std::ranges::fill(merits.subspan(ranking[rank] * size, size), -INFINITY);
  }
}

// Softmax keeps its logits, which rank alike.
void score_in_place(const Kernels& kernels, Score score, std::span<float> logits) {
  if (score == Score::sigmoid) {
    kernels.sigmoid(logits.data(), round_up(static_cast<int>(logits.size()), width_multiple));
  } else if (score == Score::root_softplus) {
    std::ranges::transform(logits, logits.begin(),
                           [](float x) { return std::sqrt(x > 20 ? x : std::log1p(std::exp(x))); });
  }
}

void weigh(const Route& op, std::span<const float> scores, std::span<const int32_t> experts, std::span<float> weights) {
  const bool is_softmax = op.score == Score::softmax;
  const auto odds = [&, peak = scores[experts[0]]](float score) { return is_softmax ? std::exp(score - peak) : score; };
  std::ranges::transform(experts, weights.begin(), [&](int expert) { return odds(scores[expert]); });
  float total = 1;
  if (op.renormalise) {
    total = std::accumulate(weights.begin(), weights.end(), 1e-20F);
  } else if (is_softmax) {
    total = std::transform_reduce(scores.begin(), scores.end(), 0.0F, std::plus(), odds);
  }
  for (size_t rank = 0; rank < weights.size(); ++rank) {
    weights[rank] = weights[rank] / total * (op.expert_scales != nullptr ? op.expert_scales[experts[rank]] : 1);
  }
}

void route_token(const Kernels& kernels, const Step& step, const Route& op, std::span<const float> logits, int token) {
  const size_t chosen = op.routing.chosen;
  const std::span<int32_t> experts(op.routing.experts + token * chosen, chosen);
  const std::span<float> weights(op.routing.weights + token * chosen, chosen);
  std::array<float, expert_limit> score_room{};
  const std::span<float> scores = std::span(score_room).first(logits.size());
  std::ranges::transform(logits, scores.begin(), finite);
  score_in_place(kernels, op.score, scores);
  if (op.fixed != nullptr) {
    std::copy_n(op.fixed + step.tokens[token] * chosen, chosen, experts.begin());
  } else {
    std::array<float, expert_limit> merit_room;
    const std::span<float> merits = std::span(merit_room).first(logits.size());
    for (size_t i = 0; i < merits.size(); ++i) {
      merits[i] = op.choice_bias != nullptr ? finite(scores[i] + op.choice_bias[i]) : scores[i];
    }
    if (op.chosen_groups < op.groups) {
      strike_out_lesser_groups(op, merits);
    }
    choose_best(merits, experts);
    if (op.reviser != nullptr) {
      weigh(op, scores, experts, weights);
      return op.reviser->revise({op.score, scores, merits, experts, weights, op.expert_scales});
    }
  }
  weigh(op, scores, experts, weights);
}

}  // namespace

void route(Workspace& work, const Step& step, const Route& op) {
  const int tokens = op.in.count;
  const int experts = op.router.shape.rows;
  const std::span<Input> inputs = work.scratch.take<Input>(tokens);
  work.for_each_row(tokens, [&](int token) {
    apply_norm(work.kernels, op.norm, row_of(op.in, token), op.in.width, row_of(op.normed, token));
    inputs[token] = {row_of(op.normed, token)};
  });
  // Rounding the input to 8 bits would change which experts win, so a quantised router takes the float32 kernels.
  const Rows logits{work.scratch.take<float>(int64_t{tokens} * experts).data(), tokens, experts};
  const Product product{{.matrix = op.router, .bias = op.bias, .out = logits}, inputs};
  multiply(work, is_quantised(op.router.shape.type) ? scalar_kernels() : work.kernels, {&product, 1});
  work.for_each_row(tokens, [&](int token) {
    route_token(work.kernels, step, op, {row_of(logits, token), static_cast<size_t>(experts)}, token);
  });
}

}  // namespace sluice::cpu
