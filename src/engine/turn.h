// One answer to one prompt, for a caller that has the scheduler to itself and waits for the end.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/scheduler.h"
#include "model/model.h"
#include "text/answer_reader.h"

namespace sluice {

struct TurnOptions {
  SamplingOptions sampling;
  std::optional<int> max_tokens;  // clamped to the room left
  std::vector<std::string> stop_strings;
  bool starts_text = false;                  // the answer stands alone, and does not continue its prompt
  std::shared_ptr<const AnswerShape> shape;  // by which reasoning is told apart; with none, all is text
};

// Each may be left empty.
struct TurnEvents {
  std::function<void(int done, int total)> on_prefill;
  std::function<void(std::string_view text)> on_text;  // valid UTF-8
  std::function<bool()> is_cancelled;                  // asked between steps
  std::function<void(std::string_view text)> on_reasoning;
};

struct Turn {
  std::string text;
  std::string reasoning;
  std::vector<Token> tokens;  // a stop token among them
  std::vector<float> logprobs;
  FinishReason finish_reason = FinishReason::length;
  Profile profile;
};

// `prompt` has passed `check_length`. What earlier turns computed of its start is not computed again.
Turn take_turn(Scheduler& scheduler, const Tokenizer& tokenizer, std::span<const Token> prompt,
               const TurnOptions& options, const TurnEvents& events = {});

// Fails, with the remedy, unless `tokens` and `room` more fit `context`. Needs no weights.
void check_length(const Model& model, int context, size_t tokens, int room);

}  // namespace sluice
