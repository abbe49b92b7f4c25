// Experts that cross from pinned memory, are computed in waves, and are shared with the host.
#include <gtest/gtest.h>

#include "backend/trials.h"
#include "base/sizes.h"
#include "cuda/on_gpu.h"

namespace sluice::testing {
namespace {

using enum TensorType;
using GpuLink = OnGpu;

constexpr double link_tolerance = 6e-3;

TEST_F(GpuLink, CarriesEveryTypeWithPaddingInBothDirections) {
  Rig rig(open());
  for (const TypeLayout& layout : type_layouts) {
    for (const int tokens : {1, 3, 40, 200}) {
      const int unit = std::max(layout.block_weights, width_multiple);
      const FeedForwardTrial trial{.gate = layout.type,
                                   .tokens = tokens,
                                   .width = round_up(330, unit),
                                   .hidden_width = round_up(170, unit),
                                   .experts = 7,
                                   .chosen = 3,
                                   .linked = true};
      EXPECT_LT(try_feed_forward(rig, trial).error, link_tolerance) << layout.name << ", " << tokens << " tokens";
    }
  }
}

TEST_F(GpuLink, CarriesExpertsWithBiasesAndWithoutAGate) {
  Rig rig(open());
  for (const bool gated : {true, false}) {
    for (const int tokens : {1, 2, 40, 200}) {
      const FeedForwardTrial trial{.gate = q8_0,
                                   .tokens = tokens,
                                   .hidden_width = 96,
                                   .experts = 7,
                                   .chosen = 3,
                                   .linked = true,
                                   .gated = gated,
                                   .activation = {1.702F, 0, 0.7F, 1},
                                   .biases = true};
      EXPECT_LT(try_feed_forward(rig, trial).error, link_tolerance) << gated << ", " << tokens;
    }
  }
}

TEST_F(GpuLink, TakesTheMostExpertsThatATokenMayChoose) {
  Rig rig(open());
  const FeedForwardTrial trial{.gate = q4_k, .experts = 70, .chosen = chosen_expert_limit, .linked = true};
  EXPECT_LT(try_feed_forward(rig, trial).error, link_tolerance);
}

TEST_F(GpuLink, TakesMoreWavesAndSendsThanItTracks) {
  Rig rig(open());
  for (const int tokens : {1, 8, 150}) {
    const FeedForwardTrial trial{
        .gate = q4_k, .down = q6_k, .tokens = tokens, .experts = 300, .chosen = 8, .linked = true};
    EXPECT_LT(try_feed_forward(rig, trial).error, link_tolerance) << tokens;
  }
}

TEST_F(GpuLink, CarriesRowsThatFillAPieceAlone) {
  Rig rig(open());
  const FeedForwardTrial trial{.gate = bf16,
                               .up = q8_0,
                               .down = f32,
                               .width = 64,
                               .hidden_width = 16384,
                               .experts = 3,
                               .chosen = 3,
                               .linked = true};
  EXPECT_LT(try_feed_forward(rig, trial).error, link_tolerance);
}

}  // namespace
}  // namespace sluice::testing
