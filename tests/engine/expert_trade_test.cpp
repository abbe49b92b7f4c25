#include "model/expert_trade.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <gmock/gmock.h>

namespace sluice::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

// A token that chose the first three of six experts.
struct TradedToken {
  Score score = Score::sigmoid;
  std::vector<float> scores{0.5F, 0.3F, 0.2F, 0.18F, 0.1F, 0.05F};
  std::vector<float> merits = scores;
  std::vector<float> scales;
  std::vector<int32_t> experts{0, 1, 2};
  std::vector<float> weights{0.5F, 0.3F, 0.2F};

  int trade(float margin, const std::vector<int>& cached, int layer = 10) {
    ExpertTrade trade(margin);
    const std::span<bool> is_cached = trade.begin_layer(layer);
    std::ranges::for_each(cached, [&](int expert) { is_cached[expert] = true; });
    trade.revise({score, scores, merits, experts, weights, scales.empty() ? nullptr : scales.data()});
    return trade.take_traded();
  }
};

TEST(ExpertTrade, ReplacesOnlyWithinTheMarginAndGivesTheSpareItsOwnWeight) {
  for (const Score score : {Score::sigmoid, Score::softmax}) {
    TradedToken token{.score = score};
    if (score == Score::softmax) {
      std::ranges::transform(token.scores, token.scores.begin(), [](float odds) { return std::log(odds); });
      token.merits = token.scores;
    }
    EXPECT_EQ(token.trade(0.01F, {3, 4}), 0);
    EXPECT_EQ(token.trade(0.03F, {2, 3, 4}), 0);
    EXPECT_EQ(token.trade(0.03F, {3, 4}, 0), 0);
    EXPECT_EQ(token.trade(0.03F, {3, 4}), 1);
    EXPECT_THAT(token.experts, ElementsAre(0, 1, 3));
    EXPECT_THAT(token.weights, ElementsAre(0.5F, 0.3F, FloatEq(0.18F)));
  }
}

TEST(ExpertTrade, KeepsTheBestExpertAndTakesNoneTwiceNorOneThatTheRouterBars) {
  TradedToken token;
  token.merits[3] = -INFINITY;
  EXPECT_EQ(token.trade(1, {3, 4}), 1);
  EXPECT_THAT(token.experts, ElementsAre(0, 1, 4));
  TradedToken bold;
  EXPECT_EQ(bold.trade(1, {3, 4, 5}), 2);
  EXPECT_THAT(bold.experts, ElementsAre(0, 4, 3));
}

TEST(ExpertTrade, SpareHasItsOwnScale) {
  TradedToken token{.scales = {1, 1, 1, 2, 1, 1}};
  EXPECT_EQ(token.trade(0.03F, {3}), 1);
  EXPECT_FLOAT_EQ(token.weights[2], 0.36F);
}

}  // namespace
}  // namespace sluice::testing
