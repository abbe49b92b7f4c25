// Takes a model through given tokens in steps that verify drafts, some right and some wrong, beside a second sequence.
// Standard input is {"tokens": [...], "trials": [...]}, and each trial has:
//   device   "cpu" or "cuda"; or for the stand-in, "gpu" alone, "tiers" beside the CPU, "split" with a layer there.
//   drafts   Whether there are any.
//   drafter  Optional: "head", or a draft model's path. It is asked for two drafts before most steps.
// Each result has the `logprobs` after the opening, and `guesses`: [position of the token given, first, second].
//   drafts_probe MODEL
#include <iostream>
#include <random>

#include <nlohmann/json.hpp>

#include "cpu/cpu_backend.h"
#include "engine/draft_model.h"
#include "engine/engine.h"
#include "engine/gpu_plan.h"
#include "engine/host_memory.h"
#include "engine/sampler.h"
#include "engine/stand_in_gpu.h"

namespace sluice::testing {
namespace {

constexpr int opening_tokens = 40;

Placement place_on(const Model& model, const std::string& device) {
  LoadOptions options{.threads = 1, .chunk = 64, .sequences = 2, .speculation = Speculation::anywhere};
  if (device != "gpu" && device != "tiers" && device != "split") {
    options.device = device;
    return choose_placement(model, options);
  }
  options.context = 512;
  std::unique_ptr<Accelerator> gpu = open_stand_in_gpu(256 * mib, std::make_shared<HostDevice>());
  if (device == "gpu") {
    return place_with(std::move(gpu), model, options);
  }
  Placement placement{.options = options, .cpu = cpu::open_backend("scalar", 1), .gpu = std::move(gpu), .threads = 1};
  plan_gpu_and_host(model, host_budget(options), placement);
  placement.cpu_layers = device == "split" ? 1 : 0;
  return placement;
}

class Walk {
 public:
  Walk(Engine& engine, std::span<const int32_t> tokens) : engine_(engine), tokens_(tokens) {
    // The other sequence opens first, so that this one has neither the first slot nor the first rows.
    const std::array works{
        Work{&other_, tokens.first(3), false},
        Work{.sequence = &sequence_, .tokens = tokens.first(opening_tokens), .wants_logits = false, .trail = &trail_}};
    engine.step(works);
    engine.settle(works[1], 3, 0);
  }

  int tokens_left() const { return static_cast<int>(tokens_.size()) - 1 - sequence_.size(); }

  Json guess() {
    std::array<int32_t, 3> guessed{tokens_[sequence_.size()]};
    engine_.draft(sequence_, trail_, guessed);
    // Only guesses that are then verified may count as computed.
    trail_.ahead = std::min(trail_.ahead, 1);
    return {sequence_.size(), guessed[1], guessed[2]};
  }

  void step(int drafts, int right, Json& logprobs) {
    const int position = sequence_.size();
    std::vector<int32_t> proposal(1 + drafts, 5);
    std::ranges::copy(tokens_.subspan(position, 1 + right), proposal.begin());
    const std::array works{Work{.sequence = &sequence_, .tokens = proposal, .drafts = drafts, .trail = &trail_},
                           Work{&other_, tokens_.first(1)}};
    engine_.step(works);
    for (int depth = 0; depth <= right; ++depth) {
      logprobs.push_back(score_token(engine_.logits(depth), tokens_[position + depth + 1], 0).logprob);
    }
    engine_.settle(works[0], 0, right);
  }

 private:
  Engine& engine_;
  std::span<const int32_t> tokens_;
  Sequence other_ = engine_.new_sequence();
  Sequence sequence_ = engine_.new_sequence();
  Trail trail_;
};

Json run_trial(const char* path, const std::vector<int32_t>& tokens, const Json& trial) {
  const Checkpoint checkpoint(path);
  Model model = describe_model(checkpoint);
  if (const std::string drafter = trial.value("drafter", ""); drafter == "head") {
    add_prediction_head(model, checkpoint);
  } else if (!drafter.empty()) {
    add_draft_model(model, checkpoint, drafter);
  }
  Engine engine(checkpoint, model, place_on(model, trial.at("device")));
  Walk walk(engine, tokens);
  std::mt19937 random(1);
  Json logprobs = Json::array();
  Json guesses = Json::array();
  while (walk.tokens_left() > 0) {
    if (model.drafter && random() % 4 > 0) {
      guesses.push_back(walk.guess());
    }
    const int drafts = trial.at("drafts") ? static_cast<int>(random() % (most_verified_tokens - 1)) : 0;
    walk.step(drafts, std::min({static_cast<int>(random() % 5), drafts, walk.tokens_left() - 1}), logprobs);
  }
  return {{"logprobs", logprobs}, {"guesses", guesses}};
}

}  // namespace
}  // namespace sluice::testing

int main(int argc, char** argv) {
  try {
    const sluice::Json input = sluice::parse_json(sluice::read_whole_file("-", sluice::mib), "standard input");
    sluice::Json results = sluice::Json::array();
    for (const sluice::Json& trial : input.at("trials")) {
      results.push_back(sluice::testing::run_trial(argv[argc - 1], input.at("tokens"), trial));
    }
    std::cout << sluice::format_json(results);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
