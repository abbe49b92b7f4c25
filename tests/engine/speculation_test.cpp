#include <cmath>
#include <functional>
#include <random>

#include <gmock/gmock.h>

#include "engine/draft_policy.h"
#include "engine/ngrams.h"
#include "engine/toy_client.h"

namespace sluice::testing {
namespace {

using ::testing::ElementsAre;

Tokens drafts_after(const Tokens& text, int count) {
  Ngrams ngrams;
  ngrams.follow(text);
  Tokens drafts(ngrams.chance(0) > 0 ? count : 0);
  if (!drafts.empty()) {
    ngrams.fill(text, drafts);
  }
  return drafts;
}

TEST(Ngrams, DraftWhatFollowedTheLongestMatchAndThenTheLatest) {
  EXPECT_THAT(drafts_after({1, 2, 3, 7, 8, 2, 3, 9, 1, 2, 3}, 2), ElementsAre(7, 8));
  EXPECT_THAT(drafts_after({2, 3, 7, 2, 3, 9, 5, 2, 3}, 2), ElementsAre(9, 5));
  EXPECT_THAT(drafts_after({4, 5, 4}, 5), ElementsAre(5, 4, 5, 4, 5));
  EXPECT_THAT(drafts_after({1, 2, 3}, 2), ElementsAre());
  EXPECT_THAT(drafts_after({1}, 2), ElementsAre());
}

TEST(Ngrams, LearnWithoutVerifyingWhetherMatchesGoOn) {
  const auto chance_after = [](const Tokens& whole) {
    Ngrams ngrams;
    for (size_t size = 1; size <= whole.size(); ++size) {
      ngrams.follow(std::span(whole).first(size));
    }
    return ngrams.chance(0);
  };
  EXPECT_GT(chance_after(text(200, 1, text(300, 1))), 0.98);
  // The same opening again and again, each time with another end.
  Tokens misleading;
  for (int32_t end = 100; end < 160; ++end) {
    misleading.push_back(end);
    misleading = text(12, 1, misleading);
  }
  EXPECT_LT(chance_after(misleading), 0.35);
}

// A machine and a drafter, as the policy meets them.
struct Circumstances {
  double accuracy = 0;
  double fixed_cost = 0;  // of a step with drafts, of each draft, and of drafting one: all in plain steps
  double draft_cost = 0;
  double drafter_cost = 0;
  double step_s = 0.01;
};

// Tokens a second over that many steps, against plain steps alone.
double speed_up(DraftPolicy& policy, const Circumstances& given, int steps) {
  std::mt19937 random(1);
  double tokens = 0;
  double seconds = 0;
  for (int step = 0; step < steps; ++step) {
    Offer offer{.most = most_verified_tokens - 1, .needs_drafter = true};
    for (int depth = 0; depth < offer.most; ++depth) {
      offer.chances[depth] = policy.drafter_chance(depth);
    }
    policy.choose({&offer, 1}, offer.most, false);
    int accepted = 0;
    while (accepted < offer.taken && std::bernoulli_distribution(given.accuracy)(random)) {
      ++accepted;
    }
    const double cost = 1 + (offer.taken > 0 ? given.fixed_cost : 0) + given.draft_cost * offer.taken;
    const double noise = std::uniform_real_distribution(0.75, 1.25)(random);
    const double drafter_s = given.drafter_cost * offer.taken * given.step_s;
    policy.record({1, offer.taken, cost * noise * given.step_s, offer.taken, drafter_s});
    policy.record_drafter(offer.taken, accepted);
    tokens += 1 + accepted;
    seconds += cost * given.step_s + drafter_s;
  }
  return tokens * given.step_s / seconds;
}

double best_speed_up(const Circumstances& given) {
  double best = 1;
  double tokens = 1;
  for (int drafts = 1; drafts < most_verified_tokens; ++drafts) {
    tokens += std::pow(given.accuracy, drafts);
    best = std::max(best, tokens / (1 + given.fixed_cost + (given.draft_cost + given.drafter_cost) * drafts));
  }
  return best;
}

TEST(DraftPolicy, NeverLosesMuchAndComesCloseToTheBest) {
  std::mt19937 random(2);
  const auto between = [&](double least, double most) { return std::uniform_real_distribution(least, most)(random); };
  constexpr int trials = 300;
  double shares_of_best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Circumstances given{std::sqrt(between(0, 1)), between(0, 0.8), between(0, 1), between(0, 0.3),
                              std::exp(between(-7, 2))};
    DraftPolicy policy;
    const double reached = speed_up(policy, given, 2000);
    EXPECT_GT(reached, std::max(0.97, 0.6 * best_speed_up(given))) << trial;
    shares_of_best += reached / best_speed_up(given);
  }
  EXPECT_GT(shares_of_best / trials, 0.95);
}

TEST(DraftPolicy, TurnsItselfOffWhereEvenRightDraftsCostAStepEach) {
  DraftPolicy policy;
  EXPECT_GT(speed_up(policy, {.accuracy = 0.8, .draft_cost = 1, .step_s = 5}, 256), 0.97);
}

TEST(DraftPolicy, ComesBackOnceDraftsPayAgain) {
  DraftPolicy policy;
  EXPECT_GT(speed_up(policy, {.accuracy = 0, .draft_cost = 0.5, .drafter_cost = 0.2}, 1000), 0.98);
  EXPECT_GT(speed_up(policy, {.accuracy = 0.9, .draft_cost = 0.1, .drafter_cost = 0.05}, 2000), 2);
}

TEST(DraftPolicy, SharesItsRoomAmongStreamsOrGivesItToOne) {
  DraftPolicy policy;
  for (int step = 0; step < 8; ++step) {
    policy.record({.streams = 3, .seconds = 1});
  }
  const auto taken = [&](bool one_stream) {
    std::array offers{Offer{.most = 15}, Offer{.most = 3}, Offer{.most = 15}};
    offers[0].chances.fill(0.97);
    offers[1].chances.fill(0.99);
    policy.choose(offers, 8, one_stream);
    return std::array{offers[0].taken, offers[1].taken, offers[2].taken};
  };
  EXPECT_THAT(taken(false), ElementsAre(5, 3, 0));
  EXPECT_THAT(taken(true), ElementsAre(0, 3, 0));
}

// Several answers at once in little memory, some of which start alike, some sampled, and some with a stop token.
std::vector<std::shared_ptr<Client>> busy_answers(unsigned seed, bool speculates) {
  std::mt19937 random(seed);
  const ToyModel::Own own = seed % 2 == 0 ? ToyModel::Own{} : draw_own(random);
  const auto pages = static_cast<int>(3 + random() % 6);
  ToyModel model(pages, static_cast<int>(4 + random() % 60), 3, pages, own);
  if (speculates) {
    model.speculate(0.93);
  }
  Scheduler scheduler(model);
  std::vector<std::shared_ptr<Client>> clients;
  for (unsigned index = 0; index < 6; ++index) {
    const auto client = clients.emplace_back(std::make_shared<Client>());
    client->prompt = text(static_cast<int>(1 + random() % 150), index % 3);
    client->stop_token = random() % 3 == 0 ? 7 : -1;
    SamplingOptions sampling{.temperature = random() % 2 == 0 ? 0 : 1.3F, .seed = index};
    sampling.frequency_penalty = random() % 2 == 0 ? 0 : 0.4F;
    scheduler.add({std::make_shared<Tokens>(client->prompt), sampling, 1 + random() % 200, false, client}, now_s());
  }
  finish(scheduler);
  EXPECT_EQ(model.cache().live_pages(), 0);
  return clients;
}

TEST(Speculation, ChangesNoAnswerGreedyOrSeeded) {
  int drafts = 0;
  int gained = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    const auto plain = busy_answers(seed, false);
    const auto drafted = busy_answers(seed, true);
    for (size_t i = 0; i < plain.size(); ++i) {
      ASSERT_EQ(drafted[i]->tokens, plain[i]->tokens) << seed << drafted[i]->failure;
      EXPECT_EQ(drafted[i]->logprobs, plain[i]->logprobs) << seed;
      EXPECT_EQ(drafted[i]->reason, plain[i]->reason) << seed;
      EXPECT_EQ(drafted[i]->profile.completion_tokens, std::ssize(plain[i]->tokens));
      drafts += drafted[i]->profile.draft_tokens;
      gained += drafted[i]->profile.completion_tokens - drafted[i]->profile.forwards;
    }
  }
  EXPECT_GT(gained, 100);
  EXPECT_GT(drafts, gained);
}

// The toy's own token has the logit 10, and the other 49 have 0. A drafter that always names it must not favour it.
TEST(Speculation, SamplingKeepsItsDistribution) {
  constexpr float temperature = 2;
  ToyModel model(4, 64, 1, 0, {.has_state = true});
  model.speculate(1);
  Scheduler scheduler(model);
  std::vector<float> logprobs;
  int drafts = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    const auto client = std::make_shared<Client>();
    scheduler.add(
        {std::make_shared<Tokens>(text(5, seed)), {.temperature = temperature, .seed = seed}, 100, false, client},
        now_s());
    finish(scheduler);
    logprobs.insert(logprobs.end(), client->logprobs.begin(), client->logprobs.end());
    drafts += client->profile.draft_tokens;
  }
  const double likeliest =
      static_cast<double>(std::ranges::count_if(logprobs, [](float logprob) { return logprob > -1; }));
  const double odds = std::exp(10 / temperature);
  EXPECT_NEAR(likeliest / logprobs.size(), odds / (odds + ToyModel::vocabulary - 1), 0.015);
  EXPECT_GT(drafts, 0);
}

TEST(Speculation, NextTurnGoesOnFromAnAnswerThatStoppedAmongItsDrafts) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    ToyModel model(16, 64, 1, 16, {.has_state = true, .window_tokens = 40, .snapshots = 4});
    model.speculate(1);
    Scheduler scheduler(model);
    const auto first = ask(scheduler, text(10, seed), 500);
    while (first->tokens.size() < 50) {
      scheduler.advance();
    }
    first->stop_token = 7;
    finish(scheduler);
    Tokens history = first->prompt;
    history.insert(history.end(), first->tokens.begin(), first->tokens.end());
    EXPECT_EQ(answer(scheduler, text(5, 99, history), 20)->profile.cached_tokens, std::ssize(history) - 1);
  }
}

}  // namespace
}  // namespace sluice::testing
