// Draws many tokens from the logits and options on standard input, for comparison with transformers.
#include <iostream>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "engine/sampler.h"

namespace sluice {
namespace {

void probe() {
  const Json request = parse_json(read_whole_file("-", 1 << 20), "the request");
  const auto logits = request["logits"].get<std::vector<float>>();
  const auto prompt = request["prompt"].get<std::vector<int32_t>>();
  SamplingOptions options{.logit_bias = request.value("logit_bias", decltype(options.logit_bias){}),
                          .repetition_penalty = request.value("repetition_penalty", 1.0F),
                          .frequency_penalty = request.value("frequency_penalty", 0.0F),
                          .presence_penalty = request.value("presence_penalty", 0.0F),
                          .temperature = request.value("temperature", 1.0F),
                          .top_k = request.value("top_k", 0),
                          .top_p = request.value("top_p", 1.0F),
                          .min_p = request.value("min_p", 0.0F)};
  Json answers = Json::array();
  for (; options.seed < request["answers"]; ++options.seed) {
    Sampler sampler(options, static_cast<int>(logits.size()), prompt);
    Json& answer = answers.emplace_back();
    for (int i = 0; i < request.value("length", 1); ++i) {
      std::vector<float> changed = logits;
      const Choice choice = sampler.choose(changed);
      answer.push_back({choice.token, choice.logprob});
    }
  }
  std::cout << format_json(answers);
}

}  // namespace
}  // namespace sluice

int main() {
  try {
    sluice::probe();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
