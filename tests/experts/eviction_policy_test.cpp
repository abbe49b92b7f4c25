#include "experts/eviction_policy.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(EvictionPolicy, PlainHeatIsEveryUseHalvedForEachHalfLifeOfItsAge) {
  constexpr int experts = 12;
  EvictionPolicy policy({experts}, {.half_life_tokens = 4, .recent_share = 0, .wait_discount = 0});
  std::vector<int> history;
  std::mt19937 random(7);
  for (int token = 0; token < 500; ++token) {
    policy.begin_step(1);
    policy.record(history.emplace_back(static_cast<int>(random() % experts)));
    const auto expert = static_cast<int>(random() % experts);
    double uses = 0;
    for (int earlier = 0; earlier <= token; ++earlier) {
      uses += history[earlier] == expert ? std::exp2((earlier - token) / 4.0) : 0;
    }
    ASSERT_NEAR(policy.heat(expert), uses * (1 - std::exp2(-0.25)), 1e-5) << "at token " << token;
  }
}

TEST(EvictionPolicy, LastTokensExpertOutranksOneUsedALittleMoreLongAgo) {
  EvictionPolicy policy({2});
  for (int token = 0; token < 20; ++token) {
    policy.begin_step(1);
    if (token < 3 || token == 19) {
      policy.record(token < 3 ? 0 : 1);
    }
  }
  EXPECT_LT(policy.heat(0), policy.heat(1));
}

TEST(EvictionPolicy, OfEquallyUsedExpertsTheOneNeededLastGoesFirst) {
  EvictionPolicy policy({1, 1, 1, 2});
  for (const int expert : {1, 2, 3, 0}) {
    policy.record(expert);
  }
  EXPECT_LT(policy.heat(0), policy.heat(3));
  EXPECT_LT(policy.heat(3), policy.heat(2));
  EXPECT_LT(policy.heat(2), policy.heat(1));
}

TEST(EvictionPolicy, LongPrefillCountsAsOneHalfLife) {
  EvictionPolicy policy({3});
  for (int token = 0; token < 200; ++token) {
    policy.begin_step(1);
    policy.record(0);
  }
  policy.begin_step(10'000);
  for (int token = 0; token < 10'000; ++token) {
    policy.record(token % 4 == 0 ? 1 : 2);
  }
  EXPECT_LT(policy.heat(1), policy.heat(0));
  EXPECT_LT(policy.heat(0), policy.heat(2));
}

}  // namespace
}  // namespace sluice
