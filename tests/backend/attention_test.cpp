#include "backend/fixture.h"

namespace sluice::testing {
namespace {

// Keys and values are stored in half precision.
constexpr double attention_tolerance = 5e-3;
// In 8 bits each is off by up to 1/254 of its head's largest, which the trial's sharp scores magnify.
constexpr double attention_tolerance_in_8_bits = 4e-2;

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
  for (const int size : {16, 48, 64, 80, 128, 144, 256, 272, head_size_limit}) {
    AttentionTrial trial{.steps = {{18}, {1}}, .head_size = size, .norms = NormSpan::head, .value_norm = true};
    EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << size;
    trial.page_type = PageType::int8;
    EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance_in_8_bits) << size;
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

TEST_P(EveryBackend, AttendsToWindowPagesAndNoneBehindTheWindow) {
  for (const bool chunked : {false, true}) {
    for (const int window : {5, 32, 77}) {
      const AttentionTrial trial{.steps = {{100, 1}, {1, 63}, {52, 1}, {1, 1}, {1, 12}, {70, 1}, {1, 1}},
                                 .heads = 2,
                                 .head_size = 16,
                                 .window = window,
                                 .chunked = chunked,
                                 .windowed = true};
      EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << window << (chunked ? ", chunked" : "");
    }
  }
}

TEST_P(EveryBackend, EachHeadsSinkTakesItsShareOfAttention) {
  const AttentionTrial trial{.steps = short_chat(), .heads = 20, .head_size = 16, .window = 9, .sinks = true};
  EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance);
}

TEST_P(EveryBackend, QueriesGrowWithEachPeriod) {
  EXPECT_LT(try_attention(rig(), {.steps = short_chat(), .growth = {19, 0.2F}}).error, attention_tolerance);
}

TEST_P(EveryBackend, AttendsToPagesOf8Bits) {
  const AttentionTrial trial{.steps = {{63, 1}, {1, 70}, {1, 1}, {80, 1}, {1, 1}}, .page_type = PageType::int8};
  EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance_in_8_bits);
}

// Both kinds of back end cut so long a context into parts, and the sink must count only once.
TEST_P(EveryBackend, MergesThePartsOfALongContext) {
  const AttentionTrial trial{.steps = {{1030}, {1}}, .heads = 1, .kv_heads = 1, .head_size = 16, .sinks = true};
  EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance);
}

TEST_P(EveryBackend, RotatesEitherPairingOverAllOrPartOrNoneOfAHead) {
  for (const RotaryPairs pairs : {RotaryPairs::halves, RotaryPairs::neighbours}) {
    for (const int width : {32, 12, 0}) {
      const AttentionTrial trial{.steps = short_chat(), .rotary_width = width, .pairs = pairs, .magnitude = 1.2F};
      EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << width;
    }
  }
}

TEST_P(EveryBackend, NormsByHeadOrByRowAndThenClamps) {
  for (const NormSpan norms : {NormSpan::head, NormSpan::row}) {
    for (const float clamp : {0.0F, 1.1F}) {
      const AttentionTrial trial{
          .steps = short_chat(), .norms = norms, .clamp = clamp, .value_norm = norms == NormSpan::head};
      EXPECT_LT(try_attention(rig(), trial).error, attention_tolerance) << clamp;
    }
  }
}

}  // namespace
}  // namespace sluice::testing
