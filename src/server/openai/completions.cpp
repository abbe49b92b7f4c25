// POST /v1/completions.
#include <algorithm>

#include <fmt/format.h>

#include "server/openai/chat_fields.h"
#include "server/openai/choices.h"
#include "server/request_fields.h"
#include "server/routes.h"
#include "text/text_stream.h"

namespace sluice::server {
namespace {

constexpr int default_max_tokens = 16;  // OpenAI's

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string spell(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  TextStream stream;
  std::string text;
  for (const Token token : tokens) {
    text += stream.push(tokenizer.piece(token));
  }
  return text + stream.finish();
}

// Writes tokens' scores in OpenAI's four lists, and follows where each token begins in the prompt and its answer.
class ScoreLists {
 public:
  ScoreLists(const Tokenizer& tokenizer, int64_t prompt_characters)
      : tokenizer_(&tokenizer), characters_(prompt_characters) {}

  // Tokens may spell more than their text did, a start token or a leading space, so they are aligned at its end.
  void add_prompt(const Echo& echo) {
    const int64_t end = characters_;
    characters_ -= count_characters(spell(echo.tokens, *tokenizer_));
    add_row(echo.tokens.front(), nullptr, nullptr);
    for (const Choice& choice : echo.scores) {
      add(choice);
    }
    stream_ = TextStream();
    characters_ = end;
  }

  void add(const Choice& choice) {
    Json top = Json::object();
    for (const Alternative& alternative : choice.alternatives) {
      top.emplace(token_label(tokenizer_->piece(alternative.token)), finite_logprob(alternative.logprob));
    }
    top.emplace(token_label(tokenizer_->piece(choice.token)), finite_logprob(choice.logprob));
    add_row(choice.token, finite_logprob(choice.logprob), std::move(top));
  }

  // The rows since the last call.
  Json take() { return std::exchange(lists_, no_rows()); }

 private:
  static Json no_rows() {
    return {{"tokens", Json::array()},
            {"token_logprobs", Json::array()},
            {"top_logprobs", Json::array()},
            {"text_offset", Json::array()}};
  }

  void add_row(Token token, Json logprob, Json top) {
    const std::string_view piece = tokenizer_->piece(token);
    lists_["tokens"].push_back(token_label(piece));
    lists_["token_logprobs"].push_back(std::move(logprob));
    lists_["top_logprobs"].push_back(std::move(top));
    lists_["text_offset"].push_back(std::max<int64_t>(characters_, 0));
    characters_ += count_characters(stream_.push(piece));
  }

  const Tokenizer* tokenizer_;
  TextStream stream_;
  int64_t characters_;
  Json lists_ = no_rows();
};

class CompletionWriter final : public ChoicesWriter {
 public:
  CompletionWriter(const Field& body, const Request& request, const Service& service)
      : ChoicesWriter({"cmpl-", "text_completion", "text_completion"}, body, service.card()),
        answers_(request.answers) {
    const auto& completion = std::get<Completion>(request.input);
    for (const RawPrompt& prompt : completion.prompts) {
      const auto* tokens = std::get_if<std::vector<Token>>(&prompt);
      std::string text = tokens != nullptr ? spell(*tokens, service.tokenizer()) : std::get<std::string>(prompt);
      if (request.alternatives) {
        scores_.insert(scores_.end(), answers_, ScoreLists(service.tokenizer(), count_characters(text)));
      }
      echoes_.push_back(completion.echoes ? std::move(text) : "");
    }
  }

  std::string open(const Reply& /*reply*/) override { return {}; }

 private:
  Json whole_choice(int index, const Answer& answer) override {
    if (!scores_.empty() && answer.echo) {
      scores_[index].add_prompt(*answer.echo);
    }
    for (const Scored& scored : answer.scores) {
      scores_[index].add(scored.choice);
    }
    return choice_json(index, echoes_[index / answers_] + answer.text(Segment::Kind::content));
  }

  Json empty_choice() const override { return {{"text", ""}, {"logprobs", nullptr}}; }

  Json streamed_choice(const Event& event, const Answer& /*answer*/) override {
    if (const auto* scored = std::get_if<Scored>(&event.what)) {
      scores_[event.answer].add(scored->choice);
      return nullptr;
    }
    if (const auto* echo = std::get_if<Echo>(&event.what)) {
      if (!scores_.empty()) {
        scores_[event.answer].add_prompt(*echo);
      }
      return choice_json(event.answer, echoes_[event.answer / answers_]);
    }
    const auto* piece = std::get_if<AnswerPiece>(&event.what);
    return choice_json(event.answer, piece != nullptr ? piece->text : "");
  }

  Json choice_json(int index, const std::string& text) {
    return {{"text", text}, {"logprobs", scores_.empty() ? Json() : scores_[index].take()}};
  }

  int answers_;                      // to each prompt
  std::vector<std::string> echoes_;  // [prompts]
  std::vector<ScoreLists> scores_;   // [prompts * answers], or none
};

RawPrompt read_prompt(const Field& prompt, int vocabulary) {
  if (prompt.is_text()) {
    return prompt.json().get<std::string>();
  }
  const auto is_token = [&](const Json& id) { return id.is_number_unsigned() && id.get<double>() < vocabulary; };
  if (!prompt.is_list() || prompt.json().empty() || !std::ranges::all_of(prompt.json(), is_token)) {
    prompt.refuse(fmt::format("must be a string, or a list of token ids from 0 to {}.", vocabulary - 1));
  }
  return prompt.json().get<std::vector<Token>>();
}

std::vector<RawPrompt> read_prompts(const Field& field, int vocabulary) {
  const bool is_batch = field.required().is_list() && !field.json().empty() && !field.json().front().is_number();
  std::vector<RawPrompt> prompts;
  for (const Field& prompt : is_batch ? field.items(choice_limit) : std::vector{field}) {
    prompts.push_back(read_prompt(prompt, vocabulary));
  }
  return prompts;
}

Translation translate_completion(const Field& body, const Service& service) {
  Request request = read_choice_options(body, service.card());
  if (!body["suffix"].text().value_or("").empty()) {
    body["suffix"].refuse("is not supported. Write the model's own fill-in-the-middle tokens in `prompt`.");
  }
  if (read_max_tokens(body["best_of"], 0) > request.answers) {
    body["best_of"].refuse("above `n` is not supported. Ask for that many with `n` and `logprobs`, and choose.");
  }
  Completion completion{.prompts = read_prompts(body["prompt"], service.card().vocabulary),
                        .schema = read_response_format(body["response_format"]),
                        .echoes = body["echo"].flag().value_or(false)};
  if (std::ssize(completion.prompts) * request.answers > choice_limit) {
    body["n"].refuse(fmt::format("times the number of prompts may be {} at most.", choice_limit));
  }
  request.input = std::move(completion);
  request.max_tokens = read_max_tokens(body["max_tokens"], 0).value_or(request.max_tokens.value_or(default_max_tokens));
  if (const std::optional<int64_t> count = body["logprobs"].integer(0, alternative_limit)) {
    request.alternatives = static_cast<int>(*count);
  }
  auto writer = std::make_unique<CompletionWriter>(body, request, service);
  return {std::move(request), std::move(writer)};
}

}  // namespace

void add_completions_route(Routes& routes, const Service& service) {
  routes.push_back({"POST", "/v1/completions", [&service](Exchange& exchange) {
                      service.generate(exchange,
                                       [&](const Field& body) { return translate_completion(body, service); });
                    }});
}

}  // namespace sluice::server
