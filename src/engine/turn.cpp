#include "engine/turn.h"

#include <utility>

#include "base/error.h"

namespace sluice {
namespace {

class Recorder final : public JobListener {
 public:
  Recorder(const Tokenizer& tokenizer, const TurnOptions& options, const TurnEvents& events, int prompt_tokens)
      : events_(events),
        prompt_tokens_(prompt_tokens),
        reader_(tokenizer, {options.shape, options.stop_strings, options.starts_text}) {}

  bool is_cancelled() const override { return events_.is_cancelled && events_.is_cancelled(); }

  void on_prefill(int done, int /*cached*/) override {
    if (events_.on_prefill) {
      events_.on_prefill(done, prompt_tokens_);
    }
  }

  bool on_token(const Choice& choice) override {
    turn_.tokens.push_back(choice.token);
    turn_.logprobs.push_back(choice.logprob);
    const bool goes_on = reader_.add(choice.token, pieces_);
    send_pieces();
    return goes_on;
  }

  void on_end(FinishReason reason, const Profile& profile, const std::string& failure) override {
    turn_.finish_reason = reason;
    turn_.profile = profile;
    failure_ = failure;
  }

  Turn finish() {
    if (turn_.finish_reason == FinishReason::failed) {
      throw Error(failure_);
    }
    reader_.finish(pieces_);
    send_pieces();
    return std::move(turn_);
  }

 private:
  void send_pieces() {
    for (const AnswerPiece& piece : std::exchange(pieces_, {})) {
      const bool is_reasoning = piece.kind == AnswerPiece::Kind::reasoning;
      (is_reasoning ? turn_.reasoning : turn_.text) += piece.text;
      if (const auto& send = is_reasoning ? events_.on_reasoning : events_.on_text) {
        send(piece.text);
      }
    }
  }

  const TurnEvents& events_;
  int prompt_tokens_;
  AnswerReader reader_;
  std::vector<AnswerPiece> pieces_;
  Turn turn_;
  std::string failure_;
};

}  // namespace

void check_length(const Model& model, int context, size_t tokens, int room) {
  if (tokens + room <= static_cast<size_t>(context)) {
    return;
  }
  if (tokens + room > static_cast<size_t>(model.context)) {
    fail("the input has {} tokens, but this model's context is {}. Shorten it.", tokens, model.context);
  }
  fail(
      "the input has {} tokens, but the context is {}. Shorten it, or give --context {} or more and the memory for it.",
      tokens, context, tokens + room);
}

Turn take_turn(Scheduler& scheduler, const Tokenizer& tokenizer, std::span<const Token> prompt,
               const TurnOptions& options, const TurnEvents& events) {
  if (prompt.empty()) {
    fail<UsageError>("the prompt is empty. Give it some text.");
  }
  const auto recorder = std::make_shared<Recorder>(tokenizer, options, events, static_cast<int>(prompt.size()));
  scheduler.add({.prompt = std::make_shared<std::vector<Token>>(prompt.begin(), prompt.end()),
                 .sampling = options.sampling,
                 .max_tokens = options.max_tokens,
                 .listener = recorder},
                now_s());
  while (scheduler.jobs() > 0) {
    scheduler.advance();
  }
  return recorder->finish();
}

}  // namespace sluice
