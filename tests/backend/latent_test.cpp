#include "backend/fixture.h"
#include "backend/latent_trials.h"

namespace sluice::testing {
namespace {

// Rows are stored in half precision.
constexpr double latent_tolerance = 5e-3;

// Cuts in the middle of pages and of pooled runs, and steps that mix chunks with single tokens.
std::vector<std::vector<int>> latent_steps() {
  return {{63, 1, 0}, {1, 70, 1}, {1, 1, 1}, {1, 0, 1},  {1, 1, 1},
          {2, 0, 3},  {75, 7, 1}, {1, 1, 1}, {1, 60, 0}, {1, 1, 1}};
}

TEST_P(EveryBackend, ProjectsEachHeadByItsOwnMatrixOfAnyType) {
  for (size_t index = 0; index < type_layouts.size(); ++index) {
    const auto type = static_cast<TensorType>(index);
    for (const int tokens : {1, 70}) {
      const HeadTrial trial{.head = {type, 16, 256}, .heads = 2, .tokens = tokens, .unused = 16};
      EXPECT_LT(try_head_projection(rig(), trial).error, tolerance(type)) << layout_of(type).name << " " << tokens;
    }
  }
}

TEST_P(EveryBackend, ProjectsHeadsOfAnyShape) {
  for (const MatrixShape head : {MatrixShape{TensorType::q8_0, 144, 96}, {TensorType::bf16, 16, 48}}) {
    EXPECT_LT(try_head_projection(rig(), {.head = head, .heads = 5, .tokens = 3}).error, tolerance(head.type));
  }
}

TEST_P(EveryBackend, AttendsToLatentRowsWithEitherPairing) {
  for (const RotaryPairs pairs : {RotaryPairs::neighbours, RotaryPairs::halves}) {
    EXPECT_LT(try_latent_attention(rig(), {.steps = latent_steps(), .pairs = pairs}).error, latent_tolerance);
  }
}

TEST_P(EveryBackend, AttendsToTheWidestLatentRows) {
  const LatentTrial trial{.steps = {{35}, {1}}, .heads = 3, .value_width = 512, .tail_width = 64};
  EXPECT_LT(try_latent_attention(rig(), trial).error, latent_tolerance);
}

TEST_P(EveryBackend, AttendsToLatentRowsWithAnyNumberOfHeads) {
  for (const int heads : {1, 20, 67}) {
    for (const int chosen : {0, 9}) {
      const LatentTrial trial{.steps = {{14, 1}, {1, 1}}, .heads = heads, .value_width = 16, .chosen = chosen};
      EXPECT_LT(try_latent_attention(rig(), trial).error, latent_tolerance) << heads << " " << chosen;
    }
  }
}

TEST_P(EveryBackend, AttendsToTheRowsThatTheIndexerChooses) {
  for (const int chosen : {1, 40, 130}) {
    EXPECT_LT(try_latent_attention(rig(), {.steps = latent_steps(), .heads = 2, .chosen = chosen}).error,
              latent_tolerance)
        << chosen;
  }
  const LatentTrial widest{.steps = {{20}, {1}}, .chosen = 8, .index_heads = 64, .index_width = 128};
  EXPECT_LT(try_latent_attention(rig(), widest).error, latent_tolerance);
}

// With one head, half of all scores are zero.
TEST_P(EveryBackend, ChoosesAmongManyTiedRows) {
  const LatentTrial trial{
      .steps = {{600}, {1}, {1}}, .heads = 1, .value_width = 16, .chosen = 200, .index_heads = 1, .index_width = 16};
  EXPECT_LT(try_latent_attention(rig(), trial).error, latent_tolerance);
}

TEST_P(EveryBackend, AttendsToAWindowAndToPooledRows) {
  for (const int ratio : {0, 3, 128}) {
    const LatentTrial trial{.steps = latent_steps(), .tail_width = 0, .window = 21, .ratio = ratio};
    EXPECT_LT(try_latent_attention(rig(), trial).error, latent_tolerance) << ratio;
  }
}

// A back end that records steps replays the single ones, while they pass the window and the indexer's limit.
TEST_P(EveryBackend, ChoosesAmongOverlappingPooledRows) {
  for (const auto& steps : {latent_steps(), std::vector<std::vector<int>>(70, {1})}) {
    const LatentTrial trial{.steps = steps, .tail_width = 0, .window = 9, .ratio = 4, .overlaps = true, .chosen = 6};
    EXPECT_LT(try_latent_attention(rig(), trial).error, latent_tolerance);
  }
}

TEST_P(EveryBackend, AttendsToLatentRowsInEightBits) {
  for (LatentTrial trial : {LatentTrial{.steps = {{35}, {1}}, .heads = 3, .value_width = 512, .tail_width = 64},
                            LatentTrial{.steps = latent_steps(), .heads = 2, .chosen = 70},
                            LatentTrial{.steps = latent_steps(), .tail_width = 0, .window = 21, .ratio = 3}}) {
    trial.page_type = PageType::int8;
    EXPECT_LT(try_latent_attention(rig(), trial).error, 8 * latent_tolerance) << trial.value_width;
  }
}

TEST_P(EveryBackend, MixesResidualStreams) {
  for (const int streams : {2, 3, 4}) {
    EXPECT_LT(try_streams(rig(), 3, streams, 1040).error, 1e-5) << streams;
  }
}

TEST_P(EveryInstructionSet, LatentAttentionDoesNotDependOnThreads) {
  const LatentTrial trial{.steps = {{270}, {1}}, .heads = 2, .value_width = 16, .chosen = 200};
  Rig one = new_rig(1);
  Rig three = new_rig(3);
  EXPECT_EQ(try_latent_attention(one, trial).values, try_latent_attention(three, trial).values);
}

}  // namespace
}  // namespace sluice::testing
