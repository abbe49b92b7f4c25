// Projections, MLPs, routers and experts.
#include <cmath>
#include <limits>
#include <set>

#include "backend/fixture.h"

namespace sluice::testing {
namespace {

using enum TensorType;

// A width that is no multiple of anything larger than the type requires.
int odd_width(const TypeLayout& layout) {
  return layout.block_weights == 256 ? 768 : layout.block_weights > 1 ? 256 + layout.block_weights : 208;
}

// Routes one row for each element of `inputs`, which fills it. Expert e's logit is that element times logits[e].
std::vector<int32_t> route_constants(Rig& rig, const std::vector<float>& inputs, const std::vector<float>& logits,
                                     int chosen) {
  constexpr int width = 16;
  const int tokens = static_cast<int>(inputs.size());
  StepLimits limits = plain_limits(tokens, width);
  limits.experts = static_cast<int>(logits.size());
  limits.chosen_experts = chosen;
  limits.expert_width = width;
  rig.backend().reserve(limits);

  std::vector<float> in;
  for (const float input : inputs) {
    in.insert(in.end(), width, input);
  }
  std::vector<float> router;
  for (const float logit : logits) {
    router.insert(router.end(), width, logit / width);
  }
  const std::span<const std::byte> stored = std::as_bytes(std::span(router));
  const size_t pairs = inputs.size() * chosen;
  const Routing routing{rig.copy(std::vector<int32_t>(pairs, -1)), rig.blank_rows(tokens, chosen).data, chosen};
  rig.backend().route({.in = rig.rows(in, width),
                       .router = rig.place({{f32, limits.experts, width}, {stored.begin(), stored.end()}}),
                       .normed = rig.blank_rows(tokens, width),
                       .routing = routing});
  return rig.fetch(routing.experts, pairs);
}

TEST_P(EveryBackend, ProjectsEveryTypeAtOddSizes) {
  for (const TypeLayout& layout : type_layouts) {
    for (const int tokens : {1, 3, 19, 70}) {
      const ProjectionTrial trial{.matrices = {{layout.type, 37, odd_width(layout)}}, .tokens = tokens};
      EXPECT_LT(try_projection(rig(), trial).error, tolerance(layout.type)) << layout.name << ", " << tokens;
    }
  }
}

TEST_P(EveryBackend, ProjectsRowsOfASingleBlock) {
  for (const TypeLayout& layout : type_layouts) {
    for (const int tokens : {1, 40}) {
      const MatrixShape shape{layout.type, 147, std::max(layout.block_weights, width_multiple)};
      EXPECT_LT(try_projection(rig(), {.matrices = {shape}, .tokens = tokens}).error, tolerance(layout.type))
          << layout.name << ", " << tokens;
    }
  }
}

// The CPU's scratch holds all tokens of the first rows, some of the second, and none of the third.
TEST_P(EveryInstructionSet, ProjectsLongRows) {
  Rig rig = new_rig(2);
  for (const TensorType type : {q4_k, q6_k}) {
    for (const auto& [width, tokens] : {std::pair{1280, 40}, {20480, 3}, {53248, 1}}) {
      const ProjectionTrial trial{.matrices = {{type, 33, width}}, .tokens = tokens};
      EXPECT_LT(try_projection(rig, trial).error, eight_bit_tolerance) << layout_of(type).name << ", " << width;
    }
  }
}

// Sums are kept in 16 bits for as long as a format's largest code allows. Random codes never come near that limit.
TEST_P(EveryBackend, ProjectsTheLargestCodesWithoutOverflow) {
  constexpr int width = 256;
  for (const TypeLayout& layout : type_layouts) {
    for (const std::byte every_byte : {std::byte{0xFF}, std::byte{0x77}, std::byte{0x80}}) {
      const Weights weights = rig().random_weights({layout.type, 1, width}, every_byte);
      double expected = 0;
      double size = 1;
      for (const float weight : weights.values) {
        expected += weight;
        size += std::fabs(weight);
      }
      for (const int tokens : {1, 4}) {
        rig().backend().reserve(plain_limits(tokens, width));
        const Projection projection{.matrix = rig().place(weights), .out = rig().blank_rows(tokens, 1)};
        const Rows ones = rig().rows(std::vector<float>(static_cast<size_t>(tokens) * width, 1), width);
        rig().backend().project({.in = ones, .projections = {&projection, 1}});
        EXPECT_NEAR(rig().fetch(projection.out).back(), expected, size * tolerance(layout.type))
            << layout.name << ", " << static_cast<int>(every_byte) << ", " << tokens;
      }
    }
  }
}

TEST_P(EveryBackend, ProjectsThreeTypesFromOneNormedInput) {
  for (const int tokens : {1, 3, 300}) {
    const ProjectionTrial trial{
        .matrices = {{q4_k, 48, 256}, {bf16, 17, 256}, {q8_0, 33, 256}}, .tokens = tokens, .norm = true};
    EXPECT_LT(try_projection(rig(), trial).error, tolerance(q4_k)) << tokens;
  }
}

TEST_P(EveryBackend, ProjectionAddsBiasThenScalesThenAccumulates) {
  for (const int tokens : {1, 3, 70}) {
    const ProjectionTrial trial{.matrices = {{q8_0, 35, 576}, {q8_0, 21, 576}},
                                .tokens = tokens,
                                .bias = true,
                                .accumulate = true,
                                .scale = 0.3F};
    EXPECT_LT(try_projection(rig(), trial).error, tolerance(q8_0)) << tokens;
  }
}

TEST_P(EveryBackend, ProjectsInputsBeyondTheRangeOfHalfPrecision) {
  for (const TensorType type : {f16, q4_k}) {
    for (const float size : {0.0F, 1e-9F, 1e8F}) {
      for (const int tokens : {1, 3, 40}) {
        const ProjectionTrial trial{.matrices = {{type, 32, 256}}, .tokens = tokens, .input_size = size};
        EXPECT_LT(try_projection(rig(), trial).error, tolerance(type)) << size << ", " << tokens;
      }
    }
  }
}

TEST_P(EveryBackend, GatedMlpAddsToTheResidual) {
  for (const int tokens : {1, 3, 70}) {
    const FeedForwardTrial mixed{.gate = q4_k, .up = q5_k, .down = q5_0, .tokens = tokens, .hidden_width = 96};
    EXPECT_LT(try_feed_forward(rig(), mixed).error, 3 * tolerance(q4_k)) << tokens;
    const FeedForwardTrial narrow{.gate = bf16, .tokens = tokens, .width = 48, .hidden_width = 80};
    EXPECT_LT(try_feed_forward(rig(), narrow).error, 3 * tolerance(bf16)) << tokens;
  }
}

TEST_P(EveryBackend, HiddenActivationsMayExceedHalfPrecision) {
  for (const int tokens : {1, 40}) {
    FeedForwardTrial trial{.gate = q8_0, .tokens = tokens, .width = 64, .hidden_width = 96, .input_size = 3000};
    EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(q8_0)) << tokens;
    trial.experts = 3;
    trial.chosen = 2;
    EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(q8_0)) << tokens;
  }
}

TEST_P(EveryBackend, RoutesToTheLikeliestExperts) {
  for (const int tokens : {1, 3, 70}) {
    for (const bool renormalise : {false, true}) {
      EXPECT_LT(try_routing(rig(), {{f32, 37, 208}, tokens, 5, renormalise}).error, 2e-5) << tokens;
    }
    EXPECT_LT(try_routing(rig(), {{f32, 4, 16}, tokens, 4}).error, 2e-5) << tokens;
    EXPECT_LT(try_routing(rig(), {{f32, 160, 32}, tokens, 1}).error, 2e-5) << tokens;
  }
  EXPECT_LT(try_routing(rig(), {{f32, expert_limit, 32}, 3, chosen_expert_limit}).error, 2e-5);
}

TEST_P(EveryBackend, RouterMayHaveAnyType) {
  for (const TypeLayout& layout : type_layouts) {
    for (const int tokens : {1, 19}) {
      EXPECT_LT(try_routing(rig(), {{layout.type, 21, odd_width(layout)}, tokens, 3}).error, 3 * tolerance(layout.type))
          << layout.name << ", " << tokens;
    }
  }
}

TEST_P(EveryBackend, RoutingTieGoesToTheLowerIndex) {
  std::vector<float> logits(40, -1);
  logits[1] = logits[33] = logits[34] = 2;
  logits[39] = 3;
  EXPECT_EQ(route_constants(rig(), {1, 0}, logits, 5), (std::vector<int32_t>{39, 1, 33, 34, 0, 0, 1, 2, 3, 4}));
}

TEST_P(EveryBackend, RoutingOfNanIsStillValidAndDistinct) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const float input : {std::nanf(""), infinity, -infinity}) {
    const std::vector<int32_t> experts = route_constants(rig(), {input}, {1, 0, -1, 2, 0}, 5);
    EXPECT_EQ(std::set(experts.begin(), experts.end()), (std::set<int32_t>{0, 1, 2, 3, 4})) << input;
  }
}

TEST_P(EveryBackend, MixesExpertsOfEveryType) {
  for (const TypeLayout& layout : type_layouts) {
    const int width = std::max(layout.block_weights, width_multiple) * (layout.block_weights == 256 ? 1 : 3);
    for (const int tokens : {1, 11}) {
      const FeedForwardTrial trial{
          .gate = layout.type, .tokens = tokens, .width = width, .hidden_width = width, .experts = 3, .chosen = 2};
      EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(layout.type)) << layout.name << ", " << tokens;
    }
  }
}

TEST_P(EveryBackend, MixesExpertsWhoseMatricesDifferInType) {
  for (const int tokens : {1, 3, 70, 300}) {
    const FeedForwardTrial trial{.gate = q4_0,
                                 .up = f16,
                                 .down = q8_0,
                                 .tokens = tokens,
                                 .width = 96,
                                 .hidden_width = 64,
                                 .experts = 7,
                                 .chosen = 3};
    EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(q4_0)) << tokens;
  }
}

TEST_P(EveryBackend, MixesTheMostExpertsThatATokenMayChoose) {
  for (const int tokens : {1, 12}) {
    const FeedForwardTrial trial{
        .gate = f16, .tokens = tokens, .width = 32, .hidden_width = 16, .experts = 150, .chosen = chosen_expert_limit};
    EXPECT_LT(try_feed_forward(rig(), trial).error, 3 * tolerance(f16)) << tokens;
  }
}

}  // namespace
}  // namespace sluice::testing
