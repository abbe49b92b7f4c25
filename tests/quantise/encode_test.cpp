#include "quantise/encode.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "format/dequantise.h"

namespace sluice {
namespace {

struct Format {
  TensorType type;
  int steps;  // of its grid
};

std::vector<float> round_trip(TensorType type, const std::vector<float>& weights) {
  std::vector<std::byte> blocks(MatrixShape{type, 1, static_cast<int>(weights.size())}.bytes());
  encode(type, weights, blocks.data());
  std::vector<float> restored(weights.size());
  dequantise(type, blocks.data(), restored);
  return restored;
}

// Normal weights of any size that a half can hold, in groups that are shifted, flat, empty, or have one far out.
std::vector<float> awkward_block(std::mt19937& random) {
  std::normal_distribution<float> normal;
  const float size = std::exp2(std::uniform_real_distribution<float>(-30, 10)(random));
  std::vector<float> weights;
  for (int group = 0; group < 8; ++group) {
    const int kind = static_cast<int>(random() % 6);
    const float centre = kind < 2 ? 4 * normal(random) : 0;
    const float spread = kind == 1 || kind == 2 ? 0 : 1;
    for (int i = 0; i < 32; ++i) {
      weights.push_back(size * (kind == 3 && i == 7 ? 12 * normal(random) : centre + spread * normal(random)));
    }
  }
  return weights;
}

class EncodeTest : public testing::TestWithParam<Format> {};

TEST_P(EncodeTest, NoWeightMovesByMoreThanAFewStepsOfItsBlocksGrid) {
  constexpr float finest_half = 0x1p-24F;
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const std::vector<float> weights = awkward_block(random);
    const std::vector<float> restored = round_trip(GetParam().type, weights);
    const float peak = std::max(std::ranges::max(weights), -std::ranges::min(weights));
    const float step = std::max(2 * peak / GetParam().steps, 16 * finest_half);
    for (size_t i = 0; i < weights.size(); ++i) {
      ASSERT_NEAR(restored[i], weights[i], 2 * step) << "trial " << trial << ", weight " << i;
    }
  }
}

TEST_P(EncodeTest, ZerosStayZeros) {
  const std::vector<float> zeros(256);
  EXPECT_EQ(round_trip(GetParam().type, zeros), zeros);
}

TEST_P(EncodeTest, LargestEncodableWeightsSurvive) {
  std::vector<float> weights(256, 65504);
  std::fill_n(weights.begin(), 100, -65504);
  ASSERT_TRUE(is_encodable(weights));
  const std::vector<float> restored = round_trip(GetParam().type, weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    ASSERT_NEAR(restored[i] / weights[i], 1, 0.05) << i;
  }
}

TEST_P(EncodeTest, BlockDoesNotDependOnItsNeighbours) {
  const int size = layout_of(GetParam().type).block_weights;
  std::mt19937 random(2);
  std::vector<float> weights(11 * size);
  std::ranges::generate(weights, [&] { return std::normal_distribution<float>()(random); });
  const std::vector<float> together = round_trip(GetParam().type, weights);
  for (auto first = weights.begin(); first != weights.end(); first += size) {
    const std::vector<float> alone = round_trip(GetParam().type, {first, first + size});
    EXPECT_TRUE(std::equal(alone.begin(), alone.end(), together.begin() + (first - weights.begin())));
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, EncodeTest,
                         testing::Values(Format{TensorType::q4_k, 15}, Format{TensorType::q5_k, 31},
                                         Format{TensorType::q6_k, 63}, Format{TensorType::q5_0, 31},
                                         Format{TensorType::q5_1, 31}, Format{TensorType::q8_0, 254}),
                         [](const auto& test) { return std::string(layout_of(test.param.type).name); });

TEST(Encodable, NeitherNanNorWhatOverflowsAHalfIs) {
  for (const float weight : {std::nanf(""), -std::numeric_limits<float>::infinity(), 70000.0F}) {
    std::vector<float> weights(67);
    weights[41] = weight;
    EXPECT_FALSE(is_encodable(weights)) << weight;
  }
}

}  // namespace
}  // namespace sluice
