// What only a GPU has: a memory budget, and paths that the small sizes of tests/backend do not reach.
#include <algorithm>
#include <optional>

#include <gmock/gmock.h>

#include "backend/buffer_pool.h"
#include "backend/latent_trials.h"
#include "backend/size_classes.h"
#include "backend/trials.h"
#include "base/sizes.h"
#include "cuda/on_gpu.h"
#include "support/error_message.h"

namespace sluice::testing {
namespace {

using ::testing::HasSubstr;
using enum TensorType;

constexpr double tolerance = 2e-3;

using Gpu = OnGpu;

TEST_F(Gpu, BudgetTooSmallForAContextIsRefused) {
  EXPECT_THAT(error_message([&] { open(64 * mib); }), HasSubstr("--gpu-memory is 64 MiB"));
}

TEST_F(Gpu, AllocationBeyondTheBudgetFailsAndCostsNothing) {
  const auto backend = open(gib);
  const uint64_t free_bytes = backend->free_bytes();
  EXPECT_LT(free_bytes, gib);
  const uint64_t beyond_bytes = backend->pool().free_bytes() + 1;
  EXPECT_THAT(error_message([&] { backend->allocate(beyond_bytes, "trial"); }), HasSubstr("raise --gpu-memory"));
  {
    const auto all = backend->allocate(round_down(free_bytes, device_page_bytes), "trial");
    EXPECT_LT(backend->free_bytes(), device_page_bytes);
  }
  EXPECT_EQ(backend->free_bytes(), free_bytes);
}

TEST_F(Gpu, MemoryTakenByAnotherUserIsAnErrorThatCanBeSurvived) {
  Rig rig(open());
  const auto other = open();
  const uint64_t most_bytes = other->free_bytes() / 4 * 3;
  const auto taken = other->allocate(most_bytes, "trial");
  EXPECT_THAT(error_message([&] { rig.backend().allocate(most_bytes, "trial"); }), HasSubstr("Close other programs"));
  EXPECT_LT(try_projection(rig, {.matrices = {{q8_0, 16, 32}}}).error, tolerance);
}

TEST_F(Gpu, PlacingAndReservingTakeWhatTheyAnnounce) {
  const auto backend = open();
  for (const MatrixShape shape : {MatrixShape{f32, 1, 6}, {q8_0, 49155, 576}, {q6_k, 2048, 768}}) {
    const uint64_t before = backend->free_bytes();
    backend->place(shape, [](uint64_t /*offset*/, std::span<std::byte> out) { std::ranges::fill(out, std::byte{0}); });
    EXPECT_EQ(before - backend->free_bytes(), backend->placed_bytes(shape));
  }
  const uint64_t before = backend->free_bytes();
  backend->reserve(plain_limits(9, 64));
  backend->reserve(plain_limits(700, 512));
  EXPECT_EQ(before - backend->free_bytes(),
            backend->pool().class_bytes(backend->scratch_bytes(plain_limits(700, 512))));
}

TEST_F(Gpu, ScratchInTheCallersMemoryReplacesItsOwn) {
  Rig rig(open());
  auto& backend = static_cast<Accelerator&>(rig.backend());
  const StepLimits limits = plain_limits(9, 64);
  const Projection projection{.matrix = rig.place(rig.random_weights({f16, 16, 64})), .out = rig.blank_rows(9, 16)};
  const Project op{.in = rig.rows(rig.uniform(9 * 64, -1, 1), 64), .projections = {&projection, 1}};
  const auto lent = backend.allocate(backend.scratch_bytes(limits), "trial");
  const uint64_t free_bytes = backend.free_bytes();
  backend.reserve(limits);
  backend.project(op);
  const std::vector<float> expected = rig.fetch(projection.out);

  backend.reserve_in(limits, lent->data());
  EXPECT_EQ(backend.free_bytes(), free_bytes);
  const std::vector<std::byte> zeros(sizeof(float) * expected.size());
  backend.upload(projection.out.data, zeros);
  backend.project(op);
  EXPECT_EQ(rig.fetch(projection.out), expected);
}

TEST_F(Gpu, StatusOutlivesTheBackEnd) {
  const AcceleratorStatus status = open(2 * gib)->status();
  EXPECT_EQ(status.uuid, gpu().uuid);
  EXPECT_EQ(status.budget_bytes, 2 * gib);
  EXPECT_GT(status.overhead_bytes, 0);
  EXPECT_EQ(status.pool->statistics().device_bytes, 0);
  EXPECT_EQ(status.timers->steps, 0);
}

TEST_F(Gpu, OperationBeyondTheReservedLimitsIsRefused) {
  Rig rig(open());
  rig.backend().reserve(plain_limits(2, 16));
  const Projection projection{.matrix = rig.place(rig.random_weights({f16, 16, 16})), .out = rig.blank_rows(65, 16)};
  Project op{.in = rig.blank_rows(65, 16), .projections = {&projection, 1}};
  EXPECT_THAT(error_message([&] { rig.backend().project(op); }), HasSubstr("larger than the limits"));
  op.in.count = 64;
  EXPECT_NO_THROW(rig.backend().project(op));
}

TEST_F(Gpu, ProjectsRowsOfManyRounds) {
  Rig rig(open());
  for (const TypeLayout& layout : type_layouts) {
    const int width = round_up(9000, std::max(layout.block_weights, width_multiple));
    for (const int tokens : {1, 8, 65}) {
      EXPECT_LT(try_projection(rig, {{{layout.type, 50, width}}, tokens, true}).error, tolerance)
          << layout.name << ", " << tokens;
    }
  }
}

TEST_F(Gpu, ProjectsAVocabularyThatIsPlacedInPieces) {
  Rig rig(open());
  for (const int tokens : {1, 9}) {
    EXPECT_LT(try_projection(rig, {{{q8_0, 49155, 576}}, tokens, true}).error, tolerance) << tokens;
  }
}

TEST_F(Gpu, MixesExpertsWithAndWithoutGrouping) {
  Rig rig(open());
  for (const int tokens : {1, 2, 5, 17, 400}) {
    const FeedForwardTrial trial{
        .gate = q4_k, .down = q6_k, .tokens = tokens, .width = 768, .hidden_width = 512, .experts = 20, .chosen = 2};
    EXPECT_LT(try_feed_forward(rig, trial).error, 3 * tolerance) << tokens;
  }
}

TEST_F(Gpu, MixesExpertsWithAFewTokensEachInEveryType) {
  Rig rig(open());
  for (const TypeLayout& layout : type_layouts) {
    const FeedForwardTrial trial{
        .gate = layout.type, .tokens = 11, .width = 768, .experts = 6, .chosen = 2, .biases = true};
    EXPECT_LT(try_feed_forward(rig, trial).error, 3 * tolerance) << layout.name;
  }
}

TEST_F(Gpu, SplitsAFewTokensAtTheEndOfALongSequence) {
  Rig rig(open());
  EXPECT_LT(try_attention(rig, {.steps = {{700, 30}, {5, 2}, {1, 8}}}).error, tolerance);
}

TEST_F(Gpu, FeedsOneTokenForwardOverManyRounds) {
  Rig rig(open());
  for (const TypeLayout& layout : type_layouts) {
    const int wide = round_up(9000, std::max(layout.block_weights, width_multiple));
    EXPECT_LT(try_feed_forward(rig, {.gate = layout.type, .width = wide}).error, 3 * tolerance) << layout.name;
  }
  const FeedForwardTrial wide_experts{.gate = q4_k, .down = q8_0, .hidden_width = 4640, .experts = 4, .chosen = 3};
  EXPECT_LT(try_feed_forward(rig, wide_experts).error, 3 * tolerance);
  const FeedForwardTrial many_experts{.gate = q8_0, .hidden_width = 288, .experts = 30, .chosen = 16};
  EXPECT_LT(try_feed_forward(rig, many_experts).error, 3 * tolerance);
}

TEST_F(Gpu, ProjectsInTilesOfEverySize) {
  Rig rig(open());
  for (const int tokens : {49, 100, 190, 300}) {
    const ProjectionTrial trial{.matrices = {{q4_k, 5001, 256}}, .tokens = tokens, .bias = true, .accumulate = true};
    EXPECT_LT(try_projection(rig, trial).error, tolerance) << tokens;
  }
}

TEST_F(Gpu, SplitsManyLatentRowsOverBlocks) {
  Rig rig(open());
  const std::vector<std::vector<int>> steps{{2200, 20}, {1, 0}, {1, 1}, {3, 1}, {1, 1}};
  const LatentTrial pooled{
      .steps = steps, .heads = 1, .tail_width = 0, .window = 128, .ratio = 4, .overlaps = true, .chosen = 512};
  for (const LatentTrial& trial :
       {pooled, LatentTrial{.steps = steps, .heads = 1, .value_width = 16, .chosen = 2150, .index_heads = 1},
        LatentTrial{.steps = {{600}, {1}}, .heads = 1, .page_type = PageType::int8},
        LatentTrial{.steps = {{20}, {1}}, .heads = 128, .value_width = 512, .tail_width = 64}}) {
    EXPECT_LT(try_latent_attention(rig, trial).error, trial.page_type == PageType::f16 ? 5e-3 : 4e-2)
        << trial.heads << ", " << trial.chosen;
  }
}

TEST_F(Gpu, MultipliesAFewLongRowsOfFloats) {
  Rig rig(open());
  for (const int tokens : {1, 5}) {
    for (const auto& matrices : {std::vector<MatrixShape>{{f32, 24, 16384}}, {{q8_0, 32, 2080}, {f32, 3, 2080}}}) {
      EXPECT_LT(try_projection(rig, {.matrices = matrices, .tokens = tokens, .norm = true}).error, tolerance);
    }
  }
}

TEST_F(Gpu, SplitsLongSequencesOverBlocks) {
  Rig rig(open());
  for (const int head_size : {48, 128, 256}) {
    for (const int window : {0, 500, 600}) {
      const AttentionTrial trial{.steps = {{767, 20, 511}, {0, 1, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 0}, {1, 3, 1}},
                                 .heads = head_size == 48 ? 10 : 2,
                                 .kv_heads = head_size == 128 ? 2 : 1,
                                 .head_size = head_size,
                                 .window = window};
      EXPECT_LT(try_attention(rig, trial).error, 5e-3) << head_size << ", " << window;
    }
  }
}

TEST_F(Gpu, SplitsLongSequencesOfTheLargestHeadsInEitherTypeOfPage) {
  Rig rig(open());
  for (const PageType type : {PageType::f16, PageType::int8}) {
    const AttentionTrial trial{.steps = {{1290}, {1}, {9}, {1}, {1}},
                               .heads = 2,
                               .head_size = head_size_limit,
                               .window = 650,
                               .chunked = true,
                               .windowed = true,
                               .sinks = true,
                               .page_type = type};
    EXPECT_LT(try_attention(rig, trial).error, type == PageType::f16 ? 5e-3 : 4e-2);
  }
}

TEST_F(Gpu, AttendsToMoreKeyBlocksThanThereAreWarps) {
  Rig rig(open());
  const AttentionTrial trial{.steps = {{4500}, {1}, {1}}, .heads = 1, .kv_heads = 1, .head_size = 16};
  EXPECT_LT(try_attention(rig, trial).error, 5e-3);
}

TEST_F(Gpu, ReplaysMoreKindsOfStepThanItKeepsRecordings) {
  constexpr int sequences = 40;
  AttentionTrial trial;
  for (int step = 0; step < 2 * sequences; ++step) {
    std::vector<int>& new_tokens = trial.steps.emplace_back(sequences);
    std::fill_n(new_tokens.begin(), step % sequences + 1, 1);
  }
  Rig rig(open());
  EXPECT_LT(try_attention(rig, trial).error, 5e-3);
}

TEST_F(Gpu, RepeatingWorkChangesNoBit) {
  const auto results = [&] {
    Rig rig(open());
    std::vector<float> mixed = try_feed_forward(rig, {.gate = q4_k, .tokens = 300, .experts = 6, .chosen = 3}).values;
    return std::pair(mixed, try_attention(rig, {.steps = {{600}, {1}, {1}}}).values);
  };
  EXPECT_EQ(results(), results());
}

}  // namespace
}  // namespace sluice::testing
