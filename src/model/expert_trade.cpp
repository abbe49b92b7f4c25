#include "model/expert_trade.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sluice {
namespace {

// The margin grows to its whole over this many layers. A wrong expert in the first ones now and then ruins a token.
constexpr float careful_layers = 4;

// What the router thinks of `spare`, from 0 to 1, if it thinks 1 of `wanted`. A bias on the choice counts too.
float worth_beside(const TokenChoice& choice, int spare, int wanted) {
  const float gap = choice.merits[wanted] - choice.merits[spare];
  return choice.score == Score::softmax ? std::exp(-gap) : 1 - std::min(1.0F, gap / (choice.scores[wanted] + 1e-20F));
}

}  // namespace

std::span<bool> ExpertTrade::begin_layer(int layer) {
  layer_margin_ = margin_ * std::min(1.0F, (static_cast<float>(layer) + 0.5F) / careful_layers);
  traded_ = 0;
  return is_cached_;
}

int ExpertTrade::best_spare(const TokenChoice& choice) const {
  int best = -1;
  float best_merit = -INFINITY;
  for (int expert = 0; expert < std::ssize(choice.merits); ++expert) {
    if (is_cached_[expert] && choice.merits[expert] > best_merit && std::ranges::count(choice.experts, expert) == 0) {
      best = expert;
      best_merit = choice.merits[expert];
    }
  }
  return best;
}

// The spare gets the weight that its own score earns, and the others keep theirs: scaling them up again does harm.
void ExpertTrade::revise(const TokenChoice& choice) {
  const float most_lost = layer_margin_ * std::accumulate(choice.weights.begin(), choice.weights.end(), 0.0F);
  for (size_t rank = choice.experts.size() - 1; rank > 0; --rank) {
    const int wanted = choice.experts[rank];
    const int spare = is_cached_[wanted] ? -1 : best_spare(choice);
    if (spare < 0) {
      continue;
    }
    const float worth = worth_beside(choice, spare, wanted);
    if (choice.weights[rank] * (1 - worth) <= most_lost) {
      const float* const scales = choice.expert_scales;
      choice.experts[rank] = spare;
      choice.weights[rank] *= scales != nullptr && scales[wanted] != 0 ? worth * scales[spare] / scales[wanted] : worth;
      ++traded_;
    }
  }
}

}  // namespace sluice
