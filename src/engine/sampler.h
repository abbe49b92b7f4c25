// Chooses the next token from logits.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "format/metadata.h"

namespace sluice {

// Applied in this order, which is that of transformers.
struct SamplingOptions {
  std::vector<std::pair<int32_t, float>> logit_bias;
  float repetition_penalty = 1;  // on every token of the prompt and the answer so far
  float frequency_penalty = 0;   // these two as OpenAI has them, on the answer alone
  float presence_penalty = 0;
  float temperature = 0;  // 0 takes the likeliest token
  int top_k = 0;          // 0 for no limit
  float top_p = 1;
  float min_p = 0;
  uint64_t seed = 0;

  // What the model's own files ask for. A model that asks for nothing is decoded greedily, as transformers does.
  static SamplingOptions of_model(const Metadata& config);
};

struct Choice {
  int32_t token = 0;
  float logprob = 0;  // under the model's own distribution, before any option changed it
};

// log(sum(exp(logits))): a logit less this is a log-probability. Fails where the logits are not numbers.
float log_partition(std::span<const float> logits);

// One for each answer.
class Sampler {
 public:
  Sampler(SamplingOptions options, int vocabulary, std::span<const int32_t> prompt);

  // Changes `logits`.
  Choice choose(std::span<float> logits);

 private:
  struct Candidate {
    float weight;
    int32_t token;
  };

  void adjust(std::span<float> logits);
  void remember(int32_t token, int uses);
  int32_t draw(std::span<const float> logits);
  void keep_top_p();

  SamplingOptions options_;
  std::mt19937_64 random_;
  std::vector<int> uses_;      // [vocabulary]: in the answer; -1 for a token that is not in the prompt either
  std::vector<int32_t> seen_;  // those that are in either
  std::vector<std::pair<int32_t, float>> originals_;
  std::vector<Candidate> candidates_;
};

}  // namespace sluice
