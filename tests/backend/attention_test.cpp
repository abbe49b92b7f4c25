#include "backend/fixture.h"

namespace sluice::testing {
namespace {

// Keys and values are stored in half precision.
constexpr double attention_tolerance = 5e-3;

// A prompt, a continuation from the middle of a page, and single tokens.
std::vector<std::vector<int>> short_chat() { return {{37}, {1}, {33}, {1}, {1}}; }

TEST_P(EveryBackend, AttendsOverScatteredPages) {
  EXPECT_LT(try_attention(rig(), {.steps = {{300}, {1}, {3}, {70}, {1}}, .heads = 2, .kv_heads = 1}).error,
            attention_tolerance);
}

// A back end that records steps replays all but the first of these, across a page boundary.
TEST_P(EveryBackend, AttendsTokenByTokenFromAnEmptySequence) {
  const std::vector<std::vector<int>> steps(page_tokens + 3, {1});
  EXPECT_LT(try_attention(rig(), {.steps = steps}).error, attention_tolerance);
}

TEST_P(EveryBackend, AttendsChunksAndSingleTokensInOneStep) {
  const AttentionTrial trial{
      .steps = {{63, 1, 0, 5}, {1, 70, 1, 2}, {1, 1, 1, 1}, {1, 0, 1, 0}, {0, 1, 0, 1}, {2, 0, 0, 1}, {1, 0, 0, 2}}};
  EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance);
}

TEST_P(EveryBackend, AttendsWithAnyHeadSize) {
  for (const int size : {16, 48, 64, 80, 128, 144, head_size_limit}) {
    const AttentionTrial trial{.steps = {{18}, {1}}, .head_size = size, .norms = NormSpan::head};
    EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << size;
  }
}

TEST_P(EveryBackend, AttendsWithAnyNumberOfHeadsToAKeyHead) {
  for (const auto& [heads, kv_heads] : {std::pair{3, 3}, {9, 3}, {7, 1}, {16, 2}, {38, 2}}) {
    const AttentionTrial trial{.steps = {{21, 1}, {1, 1}}, .heads = heads, .kv_heads = kv_heads, .head_size = 16};
    EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << heads << " to " << kv_heads;
  }
}

TEST_P(EveryBackend, AttendsOnlyWithinTheWindow) {
  for (const int window : {1, 5, 64, 77}) {
    const AttentionTrial trial{.steps = {{100}, {1}, {45}, {1}, {1}}, .heads = 2, .head_size = 16, .window = window};
    EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << window;
  }
}

TEST_P(EveryBackend, RotatesEitherPairingOverAllOrPartOfAHead) {
  for (const RotaryPairs pairs : {RotaryPairs::halves, RotaryPairs::neighbours}) {
    for (const int width : {32, 12}) {
      const AttentionTrial trial{.steps = short_chat(), .rotary_width = width, .pairs = pairs, .magnitude = 1.2F};
      EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << width;
    }
  }
}

TEST_P(EveryBackend, NormsByHeadOrByRowAndThenClamps) {
  for (const NormSpan norms : {NormSpan::head, NormSpan::row}) {
    for (const float clamp : {0.0F, 1.1F}) {
      const AttentionTrial trial{.steps = short_chat(), .norms = norms, .clamp = clamp};
      EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << clamp;
    }
  }
}

}  // namespace
}  // namespace sluice::testing
