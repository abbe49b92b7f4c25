#include "experts/eviction_policy.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(EvictionPolicy, PlainHeatIsEveryUseHalvedForEachHalfLifeOfItsAge) {
  constexpr int experts = 12;
  EvictionPolicy policy({experts}, EvictionSettings::decayed_frequency(4));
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

// Four layers of 64 experts. A word has one expert in each, and no two words share any.
void say(EvictionPolicy& policy, int word, int layers = 4) {
  policy.begin_step(1);
  for (int layer = 0; layer < layers; ++layer) {
    policy.record(64 * layer + word);
  }
}

TEST(EvictionPolicy, TokenThatIsRoutedLikeAnEarlierOneWarmsItsLaterLayersAndItsSuccessor) {
  EvictionPolicy policy(std::vector(4, 64));
  for (int word = 0; word < 50; ++word) {
    say(policy, word);
  }
  say(policy, 10, 2);
  EXPECT_GT(policy.heat(3 * 64 + 10), 5 * policy.heat(3 * 64 + 30));
  EXPECT_GT(policy.heat(11), 5 * policy.heat(30));
  EXPECT_LT(policy.heat(12), policy.heat(30));
  policy.begin_step(100);
  EXPECT_LT(policy.heat(11), policy.heat(30));
}

TEST(EvictionPolicy, HistoryForgetsWhatItHasNoRoomFor) {
  const auto heat_of_successor = [](int tokens_between) {
    EvictionPolicy policy(std::vector(4, 64));
    say(policy, 10);
    say(policy, 11);
    for (int token = 0; token < tokens_between; ++token) {
      say(policy, 20 + token % 7);
    }
    say(policy, 10);
    return policy.heat(11);
  };
  EXPECT_GT(heat_of_successor(200), 0.1);
  EXPECT_LT(heat_of_successor(300), 0.01);
}

TEST(EvictionPolicy, HeatStaysFromZeroToOneWhateverTheSteps) {
  EvictionPolicy policy({3, 3, 3});
  std::mt19937 random(3);
  for (int step = 0; step < 1000; ++step) {
    const int tokens = random() % 20 == 0 ? 50 : 1;
    policy.begin_step(tokens, random() % 30 != 0);
    for (int use = 0; use < 3 * tokens; ++use) {
      policy.record(use / tokens * 3 + (random() % 9 == 0 ? 1 : 0));
      const float heat = policy.heat(static_cast<int>(random() % 9));
      ASSERT_TRUE(heat >= 0 && heat <= 1.0001F) << heat << " at step " << step;
    }
  }
}

TEST(EvictionPolicy, HabitsOutlastTheHeatAndCarryOverToAnotherPolicy) {
  EvictionPolicy policy({2});
  for (int token = 0; token < 1000; ++token) {
    policy.begin_step(1);
    policy.record(token < 750 ? 0 : 1);
  }
  EXPECT_NEAR(policy.habit(0), 0.75, 1e-3);
  EXPECT_LT(policy.heat(0), policy.heat(1));
  EvictionPolicy next({2});
  next.resume(policy.habits());
  next.begin_step(1);
  EXPECT_NEAR(next.habit(1), 0.25, 1e-3);
  EXPECT_GT(next.heat(0), next.heat(1));
}

}  // namespace
}  // namespace sluice
