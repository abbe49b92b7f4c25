#include <numeric>
#include <random>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "server/observatory/advisor.h"
#include "server/observatory/expert_map.h"
#include "server/observatory/trace.h"

namespace sluice::server {
namespace {

using ::testing::ElementsAre;
using ::testing::MatchesRegex;

TEST(Journal, KeepsTheLatestTurnsAndStepsAndCountsThemAll) {
  Journal journal;
  for (uint64_t id = 1; id <= 3000; ++id) {
    journal.on_step({.decode_tokens = static_cast<int>(id)});
    journal.on_turn_end({.id = id}, FinishReason::length);
  }
  const Json profile = to_json(journal.turns());
  EXPECT_EQ(profile["seq"], 3000);
  ASSERT_EQ(profile["turns"].size(), 120);
  EXPECT_EQ(profile["turns"][0]["seq"], 2881);
  EXPECT_EQ(profile["turns"][0]["finish_reason"], "length");
  ASSERT_EQ(journal.steps().size(), Journal::kept_steps);
  EXPECT_EQ(journal.steps().back().report.decode_tokens, 3000);
}

TEST(Journal, EndedTurnIsNoLongerRunning) {
  Journal journal;
  const TurnState first{.id = 1};
  const TurnState second{.id = 2};
  journal.on_occupancy({.running = std::array{&first, &second}});
  journal.on_turn_end(first, FinishReason::stop);
  ASSERT_EQ(journal.turns().running.size(), 1);
  EXPECT_EQ(journal.turns().running[0].id, 2);
}

TEST(Trace, PhasesFillTheirStepAndNeverLeaveIt) {
  std::mt19937 random(0);
  const auto some_s = [&] { return std::uniform_real_distribution(1e-5, 1e-3)(random); };
  std::deque<LoggedStep> steps(300);
  double at_s = 5;
  for (LoggedStep& step : steps) {
    step.report = {.start_s = at_s, .end_s = at_s + 3 * some_s(), .decode_tokens = 1};
    at_s = step.report.end_s;
    std::ranges::generate(step.report.phases.seconds, some_s);  // often more than the step took
  }
  std::string text;
  write_trace({}, steps, 5, at_s, [&](std::string_view piece) { text += piece; });
  int64_t step_end_us = 0;
  int64_t phase_end_us = 0;
  const Json trace = Json::parse(text);
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] == "X") {
      ASSERT_EQ(event["ts"], phase_end_us);
      (event["name"] == "decode step" ? step_end_us : phase_end_us) += event["dur"].get<int64_t>();
      ASSERT_LE(phase_end_us, step_end_us);
    }
  }
  EXPECT_EQ(phase_end_us, std::llround(1e6 * (at_s - 5)));
}

TEST(ExpertMap, HeatIsTheShareOfTokensAndPicksAreTheLastOnes) {
  ExpertMap map(std::array{LayerShape{2, 1}, LayerShape{4, 2}});
  map.see(1, std::array{0, 1, 0, 2, 0, 1, 3, 0});
  EXPECT_EQ(map.to_json("rdrrdd"), Json::parse(R"([{"tiers": "rd", "heat": [0, 0], "picks": []},
                                                   {"tiers": "rrdd", "heat": [1, 0.5, 0.25, 0.25], "picks": [3, 0]}])"));
}

TEST(ExpertMap, HeatHalvesInAHalfLife) {
  ExpertMap map(std::array{LayerShape{2, 1}});
  for (int token = 0; token < 1032; ++token) {
    map.see(0, std::array{token < 1000 ? 0 : 1});
  }
  EXPECT_THAT(map.to_json("rr")[0]["heat"].get<std::vector<double>>(), ElementsAre(0.5, 0.5));
}

// 8 layers of 32 experts of 12 MiB. A token takes 4 of each layer, evenly at random, and computes for 10 ms.
class AdviceTest : public ::testing::Test {
 protected:
  static constexpr double disk_bytes_per_s = 1e9;
  static constexpr double compute_s = 0.01;

  // As if a share of the experts had been missed, and read with no overlap.
  Advice advise_for(uint64_t room_bytes, double missed_share) {
    std::mt19937 random(0);
    std::vector<uint16_t> experts(32);
    std::iota(experts.begin(), experts.end(), 0);
    DecodeSteps steps;
    for (int token = 0; token < 128; ++token) {
      DecodeStep step{.report = {.decode_tokens = 1}};
      step.report.experts.misses = std::lround(32 * missed_share);
      step.report.phases[Phase::expert_matmul] = compute_s;
      step.report.phases[Phase::expert_wait] = 32 * missed_share * 12 * mib / disk_bytes_per_s;
      step.report.end_s = compute_s + step.report.phases[Phase::expert_wait];
      for (int layer = 0; layer < 8; ++layer) {
        std::ranges::shuffle(experts, random);
        step.experts.insert(step.experts.end(), experts.begin(), experts.begin() + 4);
        step.layer_ends.push_back(4 * (layer + 1));
      }
      steps.push_back(std::make_shared<DecodeStep>(step));
    }
    return advise(catalogue, steps, {gib + room_bytes, gib + 100 * mib, room_bytes}, {disk_bytes_per_s});
  }

  StoredMatrix matrix{{TensorType::f32, 1024, 1024}};
  ExpertCatalogue catalogue{8, std::vector<StoredExpert>(32, {matrix, matrix, matrix})};
};

TEST_F(AdviceTest, PresentPointIsMeasuredAndTheLastIsComputeAlone) {
  const Advice advice = advise_for(768 * mib, 0.75);
  const auto present = std::ranges::find(advice.points, advice.memory_bytes, &Advice::Point::memory_bytes);
  ASSERT_NE(present, advice.points.end());
  EXPECT_DOUBLE_EQ(present->forecast.hit_rate, 0.25);
  EXPECT_NEAR(1 / present->forecast.tokens_per_s, compute_s + 24 * 12 * mib / disk_bytes_per_s, 1e-9);
  EXPECT_EQ(advice.points.back().forecast.hit_rate, 1);
  EXPECT_NEAR(advice.points.back().forecast.tokens_per_s, 1 / compute_s, 1e-6);
  EXPECT_EQ(advice.tokens, 128);
  EXPECT_THAT(advice.text, MatchesRegex("1 GiB more: about 1\\.[789] times as fast"));
}

TEST_F(AdviceTest, EvenRoutingHitsAsOftenAsTheCacheIsLarge) {
  const Advice advice = advise_for(1536 * mib, 0.5);
  ASSERT_GE(advice.points.size(), 6);
  EXPECT_GE(advice.points.front().memory_bytes, gib + 100 * mib);
  for (const Advice::Point& point : advice.points) {
    EXPECT_NEAR(point.forecast.hit_rate, (point.memory_bytes - gib) / (3.0 * gib), 0.04);
  }
  EXPECT_TRUE(std::ranges::is_sorted(advice.points, {}, [](const auto& point) { return point.forecast.tokens_per_s; }));
}

TEST_F(AdviceTest, ColdStartOfACacheThatHoldsEverythingIsNotHeldAgainstIt) {
  const Advice advice = advise_for(10 * gib, 0.25);
  EXPECT_EQ(advice.points.back().memory_bytes, 11 * gib);
  EXPECT_NEAR(advice.points.back().forecast.tokens_per_s, 1 / compute_s, 1e-6);
  EXPECT_THAT(advice.text, MatchesRegex("Every expert fits: more memory will not help\\. With .* as fast"));
}

TEST(Division, PrefixesThatFillTheirShareTakeASixthOfMoreMemory) {
  Division division{.budget_bytes = 7 * gib, .room_bytes = 5 * gib, .context_bytes = gib};
  const CacheBounds cache{mib, 100 * gib};
  EXPECT_EQ(division.room_under(13 * gib, cache), 11 * gib);
  division.prefixes_fill_their_share = true;
  EXPECT_EQ(division.room_under(13 * gib, cache), 10 * gib);
}

TEST(Division, PrefixesInSpareMemoryGiveWayBeforeExpertsDoButRunningTurnsDoNot) {
  Division division{.budget_bytes = 16 * gib, .room_bytes = 5 * gib, .context_bytes = 10 * gib};
  const CacheBounds cache{mib, 4 * gib};
  EXPECT_EQ(division.room_under(16 * gib, cache), 5 * gib);
  EXPECT_EQ(division.room_under(7 * gib, cache), 4 * gib);
  division.live_bytes = 3 * gib;
  EXPECT_EQ(division.room_under(7 * gib, cache), 3 * gib);
}

TEST_F(AdviceTest, AdvisorWaitsForEnoughDecodeStepsAndKeepsTheLatest) {
  Advisor advisor(catalogue, nullptr);
  for (size_t step = 0; step < Advisor::least_steps; ++step) {
    EXPECT_FALSE(advisor.advice(false));
    advisor.on_step({.end_s = 9, .prefill_tokens = 5, .decode_tokens = 1}, {});
    advisor.on_step({.end_s = 1, .decode_tokens = 2}, {});
  }
  EXPECT_DOUBLE_EQ(advisor.advice(false).value_or(Advice{}).points.at(0).forecast.tokens_per_s, 2);
  for (size_t step = 0; step < Advisor::kept_steps; ++step) {
    advisor.on_step({.end_s = 1, .decode_tokens = 3}, {});
  }
  EXPECT_DOUBLE_EQ(advisor.advice(false).value_or(Advice{}).points.at(0).forecast.tokens_per_s, 3);
}

}  // namespace
}  // namespace sluice::server
