#include "engine/scoring.h"

#include <algorithm>

#include "engine/sampler.h"

namespace sluice {

std::vector<float> score_tokens(Engine& engine, std::span<const int32_t> tokens) {
  engine.check_tokens(tokens);
  // What the trade costs shows only in steps like decode's.
  const bool as_decode = engine.placement().options.prefer_cached.has_value();
  const bool in_bulk = !as_decode && std::ssize(tokens) - 1 > engine.plan().bulk_above();
  std::vector<float> logprobs;
  Sequence sequence = engine.new_sequence();
  for (size_t done = 0; done + 1 < tokens.size(); done = logprobs.size()) {
    const size_t count = std::min<size_t>(as_decode ? 1 : engine.plan().chunk, tokens.size() - 1 - done);
    const Work work{&sequence, tokens.subspan(done, count), true, in_bulk};
    engine.step_showing_all(work, [&](int index, std::span<float> logits) {
      logprobs.push_back(score_token(logits, tokens[done + index + 1], 0).logprob);
    });
  }
  return logprobs;
}

}  // namespace sluice
