// What a step carries, its timing, and the independence of results from scheduling.
#include <algorithm>
#include <stdexcept>

#include "backend/fixture.h"

namespace sluice::testing {
namespace {

using enum TensorType;

// Each of `tokens` as the first token of a sequence of its own.
void run_singles(Backend& backend, const std::vector<int32_t>& tokens, const std::vector<int32_t>& output_rows,
                 FunctionRef<void()> issue) {
  const int32_t page = 0;
  const std::vector<StepSequence> sequences(tokens.size(), {.tokens = 1, .pages = {&page, 1}});
  backend.run({tokens, sequences, output_rows}, issue);
}

TEST_P(EveryBackend, EmbedsFromEveryType) {
  const std::vector<int32_t> tokens{34, 0, 17, 8, 17};
  for (const TypeLayout& layout : type_layouts) {
    const int width = std::max(layout.block_weights, width_multiple) * 5;
    rig().backend().reserve(plain_limits(5, width));
    const Weights table = rig().random_weights({layout.type, 35, width});
    const Embed op{.table = rig().place(table), .scale = 12, .out = rig().blank_rows(5, width)};
    run_singles(rig().backend(), tokens, {}, [&] { rig().backend().embed(op); });

    const std::vector<float> out = rig().fetch(op.out);
    Outcome outcome;
    for (int i = 0; i < 5; ++i) {
      Vector expected = widened(row_of(table.values, tokens[i], width));
      std::ranges::transform(expected, expected.begin(), [](double value) { return 12 * value; });
      outcome.add_row(row_of(out, i, width), expected);
    }
    EXPECT_LT(outcome.error, tolerance(f32)) << layout.name;
  }
}

TEST_P(EveryBackend, RepeatedStepSeesItsOwnTokensAndOutputRows) {
  constexpr int width = 48;
  Backend& backend = rig().backend();
  backend.reserve(plain_limits(3, width));
  const Weights table = rig().random_weights({f32, 9, width});
  const Embed embed{.table = rig().place(table), .out = rig().blank_rows(3, width)};
  const GatherOutputs gather{embed.out, rig().blank_rows(2, width)};
  for (int32_t turn = 0; turn < 4; ++turn) {
    const std::vector<int32_t> tokens{turn, 8 - turn, 2 * turn};
    const std::vector<int32_t> output_rows{turn % 2, 2};
    run_singles(backend, tokens, output_rows, [&] {
      backend.embed(embed);
      backend.gather_outputs(gather);
    });
    const std::vector<float> out = rig().fetch(gather.out);
    for (int i = 0; i < 2; ++i) {
      EXPECT_EQ(widened(row_of(out, i, width)), widened(row_of(table.values, tokens[output_rows[i]], width))) << turn;
    }
  }
}

// Within a step, a back end may join the two.
TEST_P(EveryBackend, RoutingAndMixingInOneStepEqualsEachAlone) {
  constexpr int width = 64;
  constexpr int chosen = 4;
  const MatrixShape shape{q8_0, width, width};
  std::vector<const std::byte*> matrices(7);
  std::ranges::generate(matrices, [&] { return rig().place(rig().random_weights(shape)).data; });
  Backend& backend = rig().backend();
  for (const auto& [experts, tokens] : {std::pair(9, 1), {128, 3}, {200, 1}, {512, 2}, {600, 1}}) {
    StepLimits limits = plain_limits(tokens, width);
    limits.experts = experts;
    limits.chosen_experts = chosen;
    limits.expert_width = width;
    backend.reserve(limits);
    std::vector<ExpertWeights> table(experts);
    for (int i = 0; i < experts; ++i) {
      table[i] = {matrices[i % 7], matrices[i % 5], matrices[i % 3]};
    }
    const Route route{.in = rig().rows(rig().uniform(size_t{1} * tokens * width, -1, 1), width),
                      .router = rig().place(rig().random_weights({f32, experts, width})),
                      .normed = rig().blank_rows(tokens, width),
                      .score = tokens == 1 ? Score::softmax : Score::sigmoid};
    const auto results = [&](bool in_step) {
      Route own = route;
      own.routing = blank_routing(rig(), tokens, chosen);
      const Rows sum = rig().rows(std::vector<float>(size_t{1} * tokens * width), width);
      const MixExperts mix{own.normed, own.routing, experts, shape, shape, shape, rig().copy(table), nullptr, 1, sum};
      const auto issue = [&] {
        backend.route(own);
        backend.mix_experts(mix);
      };
      in_step ? run_singles(backend, std::vector<int32_t>(tokens), {}, issue) : issue();
      const size_t pairs = size_t{1} * tokens * chosen;
      return std::tuple(rig().fetch(own.routing.experts, pairs), rig().fetch(own.routing.weights, pairs),
                        rig().fetch(sum));
    };
    EXPECT_EQ(results(true), results(false)) << experts;
  }
}

TEST_P(EveryBackend, StepThatThrowsLeavesTheBackEndUsable) {
  Backend& backend = rig().backend();
  backend.reserve(plain_limits(1, 16));
  const Weights table = rig().random_weights({f32, 2, 16});
  const Embed embed{.table = rig().place(table), .out = rig().blank_rows(1, 16)};
  const auto embed_then_throw = [&] {
    backend.embed(embed);
    throw std::runtime_error("interrupted");
  };
  EXPECT_THROW(run_singles(backend, {0}, {}, embed_then_throw), std::runtime_error);
  run_singles(backend, {1}, {}, [&] { backend.embed(embed); });
  EXPECT_EQ(widened(rig().fetch(embed.out)), widened(row_of(table.values, 1, 16)));
}

TEST_P(EveryBackend, ChargesTimeOnlyToThePhasesEntered) {
  Backend& backend = rig().backend();
  backend.reserve(plain_limits(1, 256));
  const Projection projection{.matrix = rig().place(rig().random_weights({f16, 64, 256})),
                              .out = rig().blank_rows(1, 64)};
  const Project op{.in = rig().rows(rig().uniform(256, -1, 1), 256), .projections = {&projection, 1}};
  for (int turn = 0; turn < 3; ++turn) {
    run_singles(backend, {0}, {}, [&] {
      for (const Phase phase : {Phase::attention, Phase::lm_head}) {
        backend.enter(phase);
        for (int i = 0; i < 4; ++i) {
          backend.project(op);
        }
      }
    });
    rig().fetch(projection.out);
    const PhaseTimes times = backend.take_times();
    EXPECT_GT(times[Phase::attention], 0);
    EXPECT_GT(times[Phase::lm_head], 0);
    EXPECT_EQ(times[Phase::expert_matmul], 0);
    EXPECT_EQ(backend.take_times()[Phase::lm_head], 0);
  }
}

TEST_P(EveryInstructionSet, ThreadCountChangesNoBit) {
  const auto results = [](int threads) {
    Rig rig = new_rig(threads);
    std::vector<std::vector<float>> all{try_attention(rig, {.steps = {{270, 1}, {1, 1}, {1, 0}}, .heads = 2}).values};
    for (const int tokens : {1, 21}) {
      all.push_back(try_projection(rig, {{{q4_k, 147, 256}, {bf16, 53, 256}}, tokens, true}).values);
      FeedForwardTrial trial{.gate = q8_0, .down = f16, .tokens = tokens, .width = 96, .hidden_width = 160};
      all.push_back(try_feed_forward(rig, trial).values);
      trial.experts = 5;
      trial.chosen = 3;
      all.push_back(try_feed_forward(rig, trial).values);
    }
    return all;
  };
  EXPECT_EQ(results(1), results(3));
}

// With fewer threads, a task takes more of a page's heads.
TEST_P(EveryInstructionSet, ThreadCountChangesNoBitOfALongContext) {
  const AttentionTrial trial{.steps = {{200}, {1}}, .heads = 8, .kv_heads = 8, .head_size = 16};
  Rig one = new_rig(1);
  Rig three = new_rig(3);
  EXPECT_EQ(try_attention(one, trial).values, try_attention(three, trial).values);
}

TEST_P(EveryInstructionSet, VerifiedAndBulkTokensDoNotDependOnTheirNeighbours) {
  constexpr int width = 768;
  constexpr int rows = 70;
  Rig rig = new_rig(2);
  rig.backend().reserve(plain_limits(35, width));
  const Rows in = rig.rows(rig.uniform(size_t{35} * width, -1, 1), width);
  for (const TensorType type : {q4_k, q5_k, q6_k, q8_0}) {
    const Matrix matrix = rig.place(rig.random_weights({type, rows, width}));
    const auto last_of = [&](int tokens, const Step& step) {
      const Projection projection{.matrix = matrix, .out = rig.blank_rows(tokens, rows)};
      const Project op{.in = {in.data + (in.count - tokens) * width, tokens, width}, .projections = {&projection, 1}};
      rig.backend().run(step, [&] { rig.backend().project(op); });
      return widened(row_of(rig.fetch(projection.out), tokens - 1, rows));
    };
    for (const int tokens : {2, 7, most_verified_tokens}) {
      EXPECT_EQ(last_of(tokens, {.routine = Routine::verify}), last_of(1, {})) << layout_of(type).name << tokens;
    }
    EXPECT_EQ(last_of(35, {.in_bulk = true}), last_of(1, {.in_bulk = true})) << layout_of(type).name;
  }
}

TEST_P(EveryInstructionSet, OrderInWhichExpertsArriveChangesNoBit) {
  for (const int tokens : {1, 3, 70}) {
    for (const TensorType gate : {q4_k, bf16}) {
      FeedForwardTrial trial{
          .gate = gate, .down = q8_0, .tokens = tokens, .hidden_width = 32, .experts = 9, .chosen = 4};
      Rig placed = new_rig(2);
      const Outcome expected = try_feed_forward(placed, trial);
      trial.feed = true;
      Rig fed = new_rig(2);
      EXPECT_EQ(try_feed_forward(fed, trial).values, expected.values) << layout_of(gate).name << ", " << tokens;
    }
  }
}

}  // namespace
}  // namespace sluice::testing
