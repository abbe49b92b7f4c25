#include "experts/decayed_frequency.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(DecayedFrequency, OrdersAsFadingEveryUseWouldOverAnyLengthOfTime) {
  constexpr int experts = 12;
  constexpr double half_life = 4;
  DecayedFrequency policy(experts, half_life);
  std::vector<double> heat(experts);
  std::mt19937 random(7);
  // Long enough for the weight of a use to overflow a double, were it never scaled back.
  for (int token = 0; token < 6000; ++token) {
    policy.begin_step(1);
    for (double& value : heat) {
      value *= std::exp2(-1 / half_life);
    }
    const auto used = static_cast<int>(random() % experts);
    policy.record(used);
    heat[used] += 1;
    const auto other = static_cast<int>(random() % experts);
    ASSERT_EQ(policy.colder(other, used), heat[other] < heat[used]) << "at token " << token;
  }
}

TEST(DecayedFrequency, LongPrefillCountsAsOneHalfLife) {
  DecayedFrequency policy(3, 32);
  for (int token = 0; token < 200; ++token) {
    policy.begin_step(1);
    policy.record(0);
  }
  policy.begin_step(100'000);
  policy.record(1, 50'000);
  policy.record(2, 100'000);
  EXPECT_TRUE(policy.colder(1, 0));
  EXPECT_TRUE(policy.colder(0, 2));
}

}  // namespace
}  // namespace sluice
