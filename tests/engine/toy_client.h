// Asks a scheduler for the toy model's answers, and keeps all that it hears.
#pragma once

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/sizes.h"
#include "engine/scheduler.h"
#include "engine/toy_model.h"
#include "support/temporary_folder.h"

namespace sluice::testing {

using Tokens = std::vector<int32_t>;

struct Client final : JobListener {
  bool is_cancelled() const override { return hung_up; }
  void on_prefill(int done, int /*cached*/) override { progress.push_back(done); }
  void on_prompt_token(const Choice& choice) override { scored.push_back(choice.token); }
  bool on_token(const Choice& choice) override {
    tokens.push_back(choice.token);
    logprobs.push_back(choice.logprob);
    return choice.token != stop_token;
  }
  void on_end(FinishReason why, const Profile& spent, const std::string& message) override {
    EXPECT_FALSE(reason.has_value());
    reason = why;
    profile = spent;
    failure = message;
  }

  bool is_right() const { return tokens == ToyModel::answer(prompt, static_cast<int>(tokens.size())); }

  Tokens prompt;
  bool hung_up = false;
  std::optional<int32_t> stop_token;
  std::vector<int> progress;
  Tokens scored;
  Tokens tokens;
  std::vector<float> logprobs;
  std::optional<FinishReason> reason;
  Profile profile;
  std::string failure;
};

inline Tokens text(int length, unsigned seed, Tokens start = {}) {
  std::mt19937 random(seed);
  std::generate_n(std::back_inserter(start), length, [&] { return random() % ToyModel::vocabulary; });
  return start;
}

// State, a window or both.
inline ToyModel::Own draw_own(std::mt19937& random) {
  const auto kind = random() % 3;
  return {.has_state = kind != 0,
          .window_tokens = kind != 1 ? 1 + static_cast<int>(random() % 150) : 0,
          .snapshots = static_cast<int>(random() % 8),
          .steps_are_dear = random() % 2 == 0};
}

inline std::shared_ptr<Client> ask(Scheduler& scheduler, const Tokens& prompt, int max_tokens, bool scores = false) {
  auto client = std::make_shared<Client>();
  client->prompt = prompt;
  scheduler.add({std::make_shared<Tokens>(prompt), {}, max_tokens, scores, client}, now_s());
  return client;
}

inline void finish(Scheduler& scheduler) {
  while (scheduler.jobs() > 0) {
    scheduler.advance();
  }
  while (scheduler.save_a_page()) {
  }
}

inline std::shared_ptr<Client> answer(Scheduler& scheduler, const Tokens& prompt, int max_tokens) {
  auto client = ask(scheduler, prompt, max_tokens);
  finish(scheduler);
  EXPECT_TRUE(client->is_right());
  return client;
}

inline PrefixStoreOptions store_in(const TemporaryFolder& folder) {
  return {.folder = folder.path() / "prefixes", .limit_bytes = 64 * mib, .page_bytes = ToyModel::page_bytes};
}

}  // namespace sluice::testing
