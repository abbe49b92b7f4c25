#include "engine/turn.h"

#include <algorithm>

#include "base/error.h"
#include "text/text_stream.h"

namespace sluice {
namespace {

// The text of an answer, as its tokens come.
class Answer {
 public:
  Answer(const Tokenizer& tokenizer, const TurnOptions& options, const TurnEvents& events, Turn& turn)
      : tokenizer_(tokenizer),
        events_(events),
        turn_(turn),
        stream_(options.stop_strings),
        drops_space_(options.starts_text && tokenizer.prefixes_space()) {}

  // False once the answer is complete.
  bool add(const Choice& choice) {
    turn_.tokens.push_back(choice.token);
    turn_.logprobs.push_back(choice.logprob);
    if (std::ranges::binary_search(tokenizer_.stop_tokens(), choice.token)) {
      return false;
    }
    std::string_view piece = tokenizer_.is_control(choice.token) ? "" : tokenizer_.piece(choice.token);
    if (std::exchange(drops_space_, false) && piece.starts_with(' ')) {
      piece.remove_prefix(1);
    }
    send(stream_.push(piece));
    return !stream_.stopped();
  }

  void finish() { send(stream_.finish()); }

 private:
  void send(const std::string& text) {
    turn_.text += text;
    if (events_.on_text && !text.empty()) {
      events_.on_text(text);
    }
  }

  const Tokenizer& tokenizer_;
  const TurnEvents& events_;
  Turn& turn_;
  TextStream stream_;
  bool drops_space_;
};

// The last token is always computed again, for its logits.
int keep_shared_prefix(Sequence& sequence, std::span<const Token> prompt) {
  const std::span<const Token> reusable = prompt.first(prompt.size() - 1);
  sequence.truncate(static_cast<int>(std::ranges::mismatch(reusable, sequence.tokens()).in1 - reusable.begin()));
  return sequence.size();
}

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

bool prefill(Engine& engine, Sequence& sequence, std::span<const Token> tokens, FunctionRef<bool(int done)> go_on) {
  for (size_t done = 0; done < tokens.size();) {
    if (!go_on(static_cast<int>(done))) {
      return false;
    }
    const size_t count = std::min<size_t>(engine.plan().chunk, tokens.size() - done);
    const Work work{&sequence, tokens.subspan(done, count), done + count == tokens.size(),
                    engine.plan().is_bulk(tokens.size())};
    engine.step({&work, 1});
    done += count;
  }
  return true;
}

Turn take_turn(Engine& engine, const Tokenizer& tokenizer, Sequence& sequence, std::span<const Token> prompt,
               const TurnOptions& options, const TurnEvents& events) {
  if (prompt.empty()) {
    fail<UsageError>("the prompt is empty. Give it some text.");
  }
  check_length(engine.model(), engine.plan().context, prompt.size(), 1);
  const size_t most_tokens =
      std::min<size_t>(options.max_tokens.value_or(INT32_MAX), engine.plan().context - prompt.size());
  const auto cancelled = [&] { return events.is_cancelled && events.is_cancelled(); };
  Turn turn;
  Answer answer(tokenizer, options, events, turn);
  Sampler sampler(options.sampling, engine.model().vocabulary, prompt);
  engine.take_profile();
  const double start_s = now_s();

  const int cached = keep_shared_prefix(sequence, prompt);
  bool going = prefill(engine, sequence, prompt.subspan(cached), [&](int done) {
    if (events.on_prefill) {
      events.on_prefill(cached + done, static_cast<int>(prompt.size()));
    }
    return !cancelled();
  });
  turn.finish_reason = going ? FinishReason::length : FinishReason::cancelled;
  double decode_start_s = now_s();
  double sampling_s = 0;
  while (going) {
    const std::span<float> logits = engine.logits(0);
    const double sampling_start_s = now_s();
    const Choice choice = sampler.choose(logits);
    sampling_s += now_s() - sampling_start_s;
    decode_start_s = turn.tokens.empty() ? now_s() : decode_start_s;
    if (!answer.add(choice)) {
      turn.finish_reason = FinishReason::stop;
    } else if (cancelled()) {
      turn.finish_reason = FinishReason::cancelled;
    }
    going = turn.finish_reason == FinishReason::length && turn.tokens.size() < most_tokens;
    if (going) {
      const Work work{&sequence, {&choice.token, 1}};
      engine.step({&work, 1});
    }
  }
  answer.finish();

  Profile& profile = turn.profile = engine.take_profile();
  profile.phases[Phase::lm_head] += sampling_s;
  profile.prefill_s = decode_start_s - start_s;
  profile.decode_s = now_s() - decode_start_s;
  profile.prompt_tokens = static_cast<int>(prompt.size());
  profile.cached_tokens = cached;
  profile.forwards = profile.completion_tokens = static_cast<int>(turn.tokens.size());
  return turn;
}

}  // namespace sluice
