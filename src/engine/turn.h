// One answer to one prompt: prefill, then decode until something stops it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "text/tokenizer.h"

namespace sluice {

struct TurnOptions {
  SamplingOptions sampling;
  std::optional<int> max_tokens;  // clamped to the room left
  std::vector<std::string> stop_strings;
  bool starts_text = false;  // the answer stands alone, and does not continue its prompt
};

// Each may be left empty.
struct TurnEvents {
  std::function<void(int done, int total)> on_prefill;
  std::function<void(std::string_view text)> on_text;  // valid UTF-8
  std::function<bool()> is_cancelled;                  // asked between steps
};

enum class FinishReason { stop, length, cancelled };

struct Turn {
  std::string text;
  std::vector<Token> tokens;  // a stop token among them
  std::vector<float> logprobs;
  FinishReason finish_reason = FinishReason::length;
  Profile profile;
};

// What `sequence` already holds of the prompt's start is not computed again.
Turn take_turn(Engine& engine, const Tokenizer& tokenizer, Sequence& sequence, std::span<const Token> prompt,
               const TurnOptions& options, const TurnEvents& events = {});

// Adds `tokens` in chunks, leaving the logits after the last. `go_on` is told how many are done before each chunk.
bool prefill(Engine& engine, Sequence& sequence, std::span<const Token> tokens, FunctionRef<bool(int done)> go_on);

// Fails, with the remedy, unless `tokens` and `room` more fit `context`. Needs no weights.
void check_length(const Model& model, int context, size_t tokens, int room);

}  // namespace sluice
