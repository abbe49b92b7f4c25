#include "engine/plan.h"

#include <random>

#include <gmock/gmock.h>

#include "backend/operations.h"
#include "support/error_message.h"

namespace sluice {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr auto scratch_bytes = [](int chunk, int context, bool /*verifies*/ = false) {
  return 100 * kib * chunk + 16 * context;
};

Demand large_model() {
  return {.program_bytes = 64 * mib,
          .weight_bytes = 1 * gib,
          .experts = {32 * mib, 16 * gib},
          .kept = {6 * mib},
          .model_context = 40'000,
          .scratch_bytes = scratch_bytes};
}

TEST(Plan, FullContextLargestStepAndLeastCacheFitAnyAcceptedBudget) {
  std::mt19937 random(11);
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Demand demand = large_model();
    demand.sequences = static_cast<int>(1 + random() % 3);
    Budget budget{.bytes = 1 * gib + random() % (4 * gib), .least_context = static_cast<int>(random() % 3000)};
    budget.context = random() % 3 == 0 ? std::optional<int>(3000 + random() % 30'000) : std::nullopt;
    budget.chunk = random() % 3 == 0 ? std::optional<int>(3 + random() % 4096) : std::nullopt;
    const Plan plan = make_plan(demand, budget);
    ASSERT_EQ(plan.refusal.empty(), plan.minimum_bytes <= budget.bytes);
    if (plan.refusal.empty()) {
      ++accepted;
      ASSERT_LE(demand.program_bytes + demand.weight_bytes + plan.shared_bytes, budget.bytes);
      ASSERT_LE(
          plan.pages * demand.kept.page_bytes + scratch_bytes(plan.chunk, plan.context) + demand.experts.least_bytes,
          plan.shared_bytes);
      ASSERT_GE(plan.pages * page_tokens, plan.context * demand.sequences);
      ASSERT_GE(plan.context, budget.least_context);
      ASSERT_EQ(plan.chunk, budget.chunk.value_or(plan.chunk));
    }
  }
  EXPECT_GT(accepted, 500);
}

TEST(Plan, AmpleMemoryGivesTheModelsWholeContext) {
  EXPECT_EQ(make_plan(large_model(), {.bytes = 64 * gib}).context, 40'000);
}

TEST(Plan, StatedMinimumIsAccepted) {
  const Plan refused = make_plan(large_model(), {.bytes = 100 * mib, .source = "--memory is"});
  EXPECT_THAT(refused.refusal, AllOf(HasSubstr("needs at least 1.14 GiB"), HasSubstr("--memory is 100 MiB"),
                                     HasSubstr(fmt::format("Give it {}M", refused.minimum_bytes / mib))));
  EXPECT_EQ(make_plan(large_model(), {.bytes = refused.minimum_bytes}).refusal, "");
}

TEST(Plan, SuggestedContextIsAccepted) {
  EXPECT_THAT(make_plan(large_model(), {.bytes = 2 * gib, .context = 32'768}).refusal,
              HasSubstr("Try --context 9856."));
  EXPECT_EQ(make_plan(large_model(), {.bytes = 2 * gib, .context = 9856}).refusal, "");
}

TEST(Plan, EightBitsAreSuggestedOnlyWhereTheyWouldDo) {
  Demand demand = large_model();
  demand.kept_in_8_bits = {3 * mib};
  EXPECT_THAT(make_plan(demand, {.bytes = 2 * gib, .context = 16'384}).refusal, HasSubstr("--attention-memory 8bit"));
  EXPECT_THAT(make_plan(demand, {.bytes = 2 * gib, .context = 32'768}).refusal, Not(HasSubstr("8bit")));
}

TEST(Plan, ContextPastTheModelsIsRefused) {
  EXPECT_THAT(testing::error_message([] { make_plan(large_model(), {.bytes = 64 * gib, .context = 40'001}); }),
              HasSubstr("trained for 40000"));
}

TEST(Plan, SharedPoolHoldsAWholeContextAndNeverPassesTheBudget) {
  std::mt19937 random(2);
  const auto scratch_bytes = [](int chunk, int context, bool /*verifies*/ = false) {
    return 64 * kib * chunk + uint64_t{128} * context;
  };
  int widened = 0;
  for (int round = 0; round < 1000; ++round) {
    const Demand demand{.program_bytes = 40 * mib,
                        .weight_bytes = random() % 512 * mib,
                        .experts = {16 * mib, (16 + random() % 8192) * mib},
                        .kept = {(1 + random() % 8192) * kib},
                        .model_context = 512 << random() % 8,
                        .sequences = 1 + static_cast<int>(random() % 16),
                        .pool = PagePool::shared,
                        .scratch_bytes = scratch_bytes};
    const Plan plan = make_plan(demand, {.bytes = (1024 + random() % 8192) * mib});
    ASSERT_EQ(plan.refusal, "");
    ASSERT_GE(plan.pages * page_tokens, plan.context);
    ASSERT_LE(round_up(plan.pages * demand.kept.page_bytes, huge_page_bytes) + scratch_bytes(plan.chunk, plan.context) +
                  demand.experts.least_bytes,
              plan.shared_bytes);
    widened += plan.pages * page_tokens > plan.context ? 1 : 0;
  }
  EXPECT_GT(widened, 300);
}

TEST(Plan, StateWindowsAndSnapshotsFitAnyAcceptedBudgetBesideAllTheRest) {
  std::mt19937 random(3);
  int fewer_sequences = 0;
  int with_snapshots = 0;
  for (int round = 0; round < 2000; ++round) {
    Demand demand = large_model();
    demand.kept.page_bytes = random() % 3 * mib;
    demand.kept.own = {random() % 150 * mib, random() % 12'000 * kib, 1 + static_cast<int>(random() % 2000)};
    demand.snapshot_bytes = demand.kept.own.most_bytes(demand.model_context);
    demand.sequences = 1 + static_cast<int>(random() % 16);
    demand.pool = round % 2 == 0 ? PagePool::shared : PagePool::separate;
    const Plan plan = make_plan(demand, {.bytes = 1 * gib + random() % 8192 * mib});
    if (!plan.refusal.empty()) {
      ASSERT_EQ(make_plan(demand, {.bytes = plan.minimum_bytes}).refusal, "");
      continue;
    }
    const PerKind<int> units = plan.units(demand.kept.own);
    ASSERT_LE(demand.program_bytes + demand.weight_bytes + plan.snapshots * demand.snapshot_bytes + plan.shared_bytes,
              plan.budget_bytes);
    ASSERT_LE(units.pages * demand.kept.page_bytes + units.window_pages * demand.kept.own.window_page_bytes +
                  units.states * demand.kept.own.state_bytes + scratch_bytes(plan.chunk, plan.context) +
                  demand.experts.least_bytes,
              plan.shared_bytes);
    ASSERT_GE(plan.context, smallest_context);
    ASSERT_TRUE(demand.pool == PagePool::shared || plan.sequences == demand.sequences);
    fewer_sequences += plan.sequences < demand.sequences ? 1 : 0;
    with_snapshots += plan.snapshots >= 2 ? 1 : 0;
  }
  EXPECT_GT(fewer_sequences, 100);
  EXPECT_GT(with_snapshots, 1000);
}

}  // namespace
}  // namespace sluice
