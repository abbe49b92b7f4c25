// Drives the engine with token ids from standard input. It needs no library that a cross compiler lacks.
//   engine_probe score MODEL [FLAG VALUE]...   as `sluice score --ids --json`
//   engine_probe batch MODEL [FLAG VALUE]...   the same for a list of texts, in steps that mix them at random
#include <algorithm>
#include <iostream>
#include <random>

#include <nlohmann/json.hpp>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "engine/scoring.h"

namespace sluice {
namespace {

using Tokens = std::vector<int32_t>;

std::optional<std::string> flag(const std::vector<std::string>& arguments, const std::string& name) {
  const auto found = std::ranges::find(arguments, name);
  return found == arguments.end() ? std::nullopt : std::optional(found[1]);
}

// A log-probability is null where its token was not the next after a step's end.
Json score_in_batches(Engine& engine, const std::vector<Tokens>& texts) {
  std::mt19937 random(0);
  std::vector<Sequence> sequences;
  Json answers = Json::array();
  for (const Tokens& text : texts) {
    sequences.push_back(engine.new_sequence());
    answers.push_back(Json(text.size() - 1, nullptr));
  }
  for (std::vector<Work> batch(1); !batch.empty();) {
    batch.clear();
    const bool decode_only = random() % 4 != 0;
    for (size_t i = 0; i < texts.size(); ++i) {
      const std::span<const int32_t> left = std::span(texts[i]).first(texts[i].size() - 1).subspan(sequences[i].size());
      const size_t count = std::min<size_t>(left.size(), decode_only || random() % 2 == 0 ? 1 : 1 + random() % 20);
      if (count > 0) {
        batch.push_back({&sequences[i], left.first(count), random() % 5 != 0});
      }
    }
    if (!batch.empty()) {
      engine.step(batch);
    }
    int output = 0;
    for (const Work& work : batch) {
      if (work.wants_logits) {
        const std::span<const float> logits = engine.logits(output++);
        const auto text = static_cast<size_t>(work.sequence - sequences.data());
        const int next = work.sequence->size();
        answers[text][next - 1] = logits[texts[text][next]] - log_partition(logits);
      }
    }
  }
  return answers;
}

Json probe(const std::vector<std::string>& arguments) {
  const Json input = parse_json(read_whole_file("-", mib), "standard input");
  const bool batched = arguments.at(1) == "batch";
  const Checkpoint checkpoint(arguments.at(2));
  const Model model = describe_model(checkpoint);
  const LoadOptions options{.device = flag(arguments, "--device"),
                            .isa = flag(arguments, "--isa"),
                            .threads = std::stoi(flag(arguments, "--threads").value_or("2")),
                            .chunk = std::stoi(flag(arguments, "--chunk").value_or("512")),
                            .sequences = batched ? static_cast<int>(input.size()) : 1};
  Engine engine(checkpoint, model, choose_placement(model, options));
  if (batched) {
    return score_in_batches(engine, input.get<std::vector<Tokens>>());
  }
  return {{"tokens", input}, {"logprobs", score_tokens(engine, input.get<Tokens>())}};
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  try {
    std::cout << sluice::format_json(sluice::probe({argv, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what();
    return 1;
  }
}
