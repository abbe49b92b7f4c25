// What families vary in their feed-forward networks and routers, and the elementwise work between operations.
#include <array>

#include "backend/fixture.h"

namespace sluice::testing {
namespace {

using enum TensorType;

constexpr double float_tolerance = 2e-5;
// As gpt-oss's, with a limit that many values pass.
constexpr Activation clamped{.linear = 1.702F, .limit = 0.7F, .up_offset = 1};

TEST_P(EveryBackend, ProjectsFourMatricesAndThoseOfOneRow) {
  for (const int tokens : {1, 3, 70}) {
    // The biases outweigh the products, since the relative error of a single number near zero has no bound.
    const ProjectionTrial trial{.matrices = {{f32, 1, 96}, {q8_0, 40, 96}, {bf16, 1, 96}, {q8_0, 1, 96}},
                                .tokens = tokens,
                                .bias = true,
                                .input_size = 0.05F};
    EXPECT_LT(try_projection(rig(), trial).error, tolerance(q8_0)) << tokens;
  }
}

TEST_P(EveryBackend, MlpTakesAnyActivationAndAnInputOfItsOwn) {
  for (const Activation& activation : {gelu_activation, clamped}) {
    for (const int tokens : {1, 3, 70}) {
      const FeedForwardTrial trial{
          .gate = f16, .tokens = tokens, .width = 48, .hidden_width = 80, .activation = activation, .own_input = true};
      EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(f16)) << activation.linear << ", " << tokens;
    }
  }
}

TEST_P(EveryBackend, NetworkWithoutAGateSquaresWhatIsPositive) {
  for (const TensorType type : {f32, q8_0}) {
    for (const int hidden_width : {16, 80, 96}) {
      for (const int tokens : {1, 3, 70}) {
        FeedForwardTrial trial{
            .gate = type, .down = f16, .tokens = tokens, .width = 64, .hidden_width = hidden_width, .gated = false};
        EXPECT_LT(try_feed_forward(rig(), trial).error, 5 * tolerance(type)) << hidden_width << ", " << tokens;
        trial.experts = 5;
        trial.chosen = 2;
        EXPECT_LT(try_feed_forward(rig(), trial).error, 5 * tolerance(type)) << hidden_width << ", " << tokens;
      }
    }
  }
}

TEST_P(EveryBackend, EachExpertAddsItsOwnBiases) {
  for (const bool gated : {true, false}) {
    for (const int tokens : {1, 2, 70}) {
      const FeedForwardTrial trial{.gate = f16,
                                   .tokens = tokens,
                                   .width = 144,
                                   .hidden_width = 528,
                                   .experts = 5,
                                   .chosen = 2,
                                   .gated = gated,
                                   .activation = clamped,
                                   .biases = true};
      EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(f16)) << gated << ", " << tokens;
    }
  }
}

TEST_P(EveryInstructionSet, FedExpertsMayHaveBiasesAndNoGate) {
  Rig rig = new_rig(2);
  for (const bool gated : {true, false}) {
    const FeedForwardTrial trial{.tokens = 5,
                                 .width = 48,
                                 .hidden_width = 80,
                                 .experts = 7,
                                 .chosen = 3,
                                 .feed = true,
                                 .gated = gated,
                                 .activation = clamped,
                                 .biases = true};
    EXPECT_LT(try_feed_forward(rig, trial).error, 3 * float_tolerance) << gated;
  }
}

TEST_P(EveryBackend, RouterTakesEveryScoreWithItsBiasesAndScales) {
  for (const Score score : {Score::softmax, Score::sigmoid, Score::root_softplus}) {
    for (const bool renormalise : {false, true}) {
      for (const int tokens : {1, 19}) {
        const RoutingTrial trial{.router = {f32, 137, 48},
                                 .tokens = tokens,
                                 .chosen = 5,
                                 .renormalise = renormalise,
                                 .score = score,
                                 .bias = true,
                                 .choice_bias = score != Score::softmax,
                                 .expert_scales = true};
        EXPECT_LT(try_routing(rig(), trial).error, float_tolerance) << static_cast<int>(score) << ", " << tokens;
      }
    }
  }
}

TEST_P(EveryBackend, RouterChoosesWithinTheBestGroups) {
  for (const auto& [experts, groups, chosen_groups] :
       {std::array{256, 8, 4}, {15, 3, 1}, {expert_limit, expert_group_limit, 2}}) {
    const RoutingTrial trial{.router = {f32, experts, 32},
                             .tokens = 19,
                             .chosen = 4,
                             .renormalise = true,
                             .score = Score::sigmoid,
                             .choice_bias = true,
                             .groups = groups,
                             .chosen_groups = chosen_groups};
    EXPECT_LT(try_routing(rig(), trial).error, float_tolerance) << experts;
  }
}

TEST_P(EveryBackend, FixedTableNamesTheExpertsAndTheRouterWeighsThem) {
  for (const Score score : {Score::softmax, Score::root_softplus}) {
    for (const int tokens : {1, 19}) {
      const RoutingTrial trial{.router = {f32, 40, 32},
                               .tokens = tokens,
                               .chosen = 6,
                               .renormalise = tokens == 1,
                               .score = score,
                               .fixed = true};
      EXPECT_LT(try_routing(rig(), trial).error, float_tolerance) << static_cast<int>(score) << ", " << tokens;
    }
  }
}

TEST_P(EveryBackend, BlendNormsWholeRowsHeadsAndGroups) {
  for (const auto& [width, norm_width, norm_group] : {std::array{5120, 5120, 0}, {144, 48, 0}, {960, 960, 320}}) {
    for (const bool gates_first : {false, true}) {
      const BlendTrial trial{.rows = 3,
                             .width = width,
                             .norm_width = norm_width,
                             .norm_group = norm_group,
                             .gate_width = width,
                             .gating = Gating::silu,
                             .gates_first = gates_first};
      EXPECT_LT(try_blend(rig(), trial).error, float_tolerance) << width << ", " << gates_first;
    }
  }
}

TEST_P(EveryBackend, BlendGatesEachValueOrEachRow) {
  for (const Gating gating : {Gating::plain, Gating::sigmoid, Gating::silu}) {
    for (const int gate_width : {1, 37}) {
      const BlendTrial trial{.rows = 5, .width = 37, .gate_width = gate_width, .gating = gating, .addend = true};
      EXPECT_LT(try_blend(rig(), trial).error, float_tolerance) << static_cast<int>(gating) << ", " << gate_width;
    }
  }
}

TEST_P(EveryBackend, BlendScalesAndCapsRowsOfAnyWidth) {
  for (const bool in : {true, false}) {
    const BlendTrial trial{.rows = 2, .width = 2051, .in = in, .addend = true, .scale = 1.5F, .cap = 2};
    EXPECT_LT(try_blend(rig(), trial).error, float_tolerance) << in;
  }
}

TEST_P(EveryBackend, BlendMayOverwriteAnyInput) {
  for (Rows Blend::* const overwritten : {&Blend::in, &Blend::gates, &Blend::addend}) {
    const BlendTrial trial{.rows = 3,
                           .width = 4608,
                           .norm_width = 4608,
                           .gate_width = 4608,
                           .gating = Gating::sigmoid,
                           .gates_first = true,
                           .addend = true,
                           .overwritten = overwritten};
    EXPECT_LT(try_blend(rig(), trial).error, float_tolerance);
  }
}

}  // namespace
}  // namespace sluice::testing
