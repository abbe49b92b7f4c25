// Drives a ChatCodec for the Python tests: one JSON job on each line of input, one JSON result on each line of output.
//
// A job has `template`, the fields of a Chat under `chat`, and either `tokenizer` (a path) or `controls` and `words`.
// Its result has `error`, or `format`, `prompt` (in which a control token is ⟦bracketed⟧), `constrained` and:
//   for `answers`, a list of texts: each as it is read, with whether the grammar `allows` it;
//   for `walks`, a count: that many random answers that the grammar allows, as they are read.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>

#include "formats/byte_tokenizer.h"
#include "text/chat_codec.h"

namespace sluice {
namespace {

constexpr size_t walk_limit_tokens = 3000;

Chat chat_from(const Json& fields) {
  Chat chat{.messages = fields["messages"],
            .tools = fields.value("tools", Json::array()),
            .parallel_calls = fields.value("parallel_calls", true),
            .reasoning_effort = fields.value("reasoning_effort", ""),
            .template_variables = fields.value("template_variables", Json::object()),
            .continues_last = fields.value("continues_last", false)};
  chat.tool_name = fields.value("tool_choice", "auto");
  chat.tool_choice = chat.tool_name == "auto"       ? ToolChoice::automatic
                     : chat.tool_name == "none"     ? ToolChoice::none
                     : chat.tool_name == "required" ? ToolChoice::required
                                                    : ToolChoice::named;
  if (fields.contains("schema")) {
    chat.schema = fields["schema"];
  }
  if (fields.contains("reasons")) {
    chat.reasons = fields["reasons"].get<bool>();
  }
  return chat;
}

std::string spelt(const std::vector<Token>& tokens, const Tokenizer& tokenizer) {
  std::string text;
  for (const Token token : tokens) {
    text +=
        tokenizer.is_control(token) ? fmt::format("⟦{}⟧", tokenizer.piece(token)) : std::string(tokenizer.piece(token));
  }
  return text;
}

Json read(const std::vector<Token>& tokens, const PreparedChat& prepared, const Tokenizer& tokenizer) {
  AnswerReader reader(tokenizer, {.shape = prepared.shape});
  std::vector<AnswerPiece> pieces;
  bool ended = false;
  for (const Token token : tokens) {
    ended = !reader.add(token, pieces);
  }
  reader.finish(pieces);
  Json answer = {{"text", spelt(tokens, tokenizer)},
                 {"ended", ended},
                 {"content", ""},
                 {"reasoning", ""},
                 {"calls", Json::array()}};
  for (const auto& [kind, text] : pieces) {
    if (kind == AnswerPiece::Kind::call_name) {
      answer["calls"].push_back({{"name", text}, {"arguments", ""}});
    } else {
      Json& field = kind == AnswerPiece::Kind::call_arguments
                        ? answer["calls"].back()["arguments"]
                        : answer[kind == AnswerPiece::Kind::content ? "content" : "reasoning"];
      field.get_ref<std::string&>() += text;
    }
  }
  return answer;
}

bool allows(const Grammar& grammar, const std::vector<Token>& tokens, const Tokenizer& tokenizer) {
  const std::unique_ptr<Constraint> constraint = grammar.start();
  for (const Token token : tokens) {
    std::vector<float> logits(tokenizer.size());
    constraint->mask(logits);
    if (std::isinf(logits[token])) {
      return false;
    }
    constraint->accept(token);
  }
  return true;
}

// Tokens past the bytes are favoured, since tests make those of what closes a string or a call.
std::vector<Token> walk(const Grammar& grammar, const Tokenizer& tokenizer, std::mt19937& random) {
  const std::unique_ptr<Constraint> constraint = grammar.start();
  std::vector<Token> tokens;
  while (tokens.size() < walk_limit_tokens && (tokens.empty() || tokens.back() != testing::stop_token)) {
    std::vector<float> logits(tokenizer.size() + 3);  // models pad their vocabularies
    constraint->mask(logits);
    std::vector<double> weights(logits.size());
    for (size_t token = 0; token < logits.size(); ++token) {
      weights[token] = std::isinf(logits[token]) ? 0 : token >= testing::stop_token ? 8 : token < 0x80 ? 1 : 0.05;
    }
    tokens.push_back(std::discrete_distribution<Token>(weights.begin(), weights.end())(random));
    constraint->accept(tokens.back());
  }
  return tokens;
}

Json run(const Json& job) {
  const Tokenizer tokenizer = job.contains("tokenizer") ? Tokenizer::open(job["tokenizer"].get<std::string>())
                                                        : testing::byte_tokenizer(job.value("controls", Json::array()),
                                                                                  job.value("words", Json::array()));
  const ChatCodec codec(ChatTemplate(job["template"].get<std::string>()), tokenizer);
  const PreparedChat prepared = codec.prepare(chat_from(job["chat"]));
  Json result = {{"format", codec.format_name()},
                 {"prompt", spelt(prepared.prompt, tokenizer)},
                 {"constrained", prepared.grammar != nullptr}};
  for (const Json& text : job.value("answers", Json::array())) {
    std::vector<Token> tokens = tokenizer.encode(text.get<std::string>(), ControlTokens::read);
    tokens.push_back(tokenizer.stop_tokens()[0]);
    Json answer = read(tokens, prepared, tokenizer);
    answer["allowed"] = !prepared.grammar || allows(*prepared.grammar, tokens, tokenizer);
    result["answers"].push_back(std::move(answer));
  }
  std::mt19937 random(1);
  for (int left = job.value("walks", 0); left > 0; --left) {
    result["walks"].push_back(read(walk(*prepared.grammar, tokenizer, random), prepared, tokenizer));
  }
  return result;
}

}  // namespace
}  // namespace sluice

int main() {  // NOLINT(bugprone-exception-escape): a test then fails with its message
  for (std::string line; std::getline(std::cin, line);) {
    sluice::Json result;
    try {
      result = sluice::run(sluice::parse_json(line, "a job"));
    } catch (const sluice::Error& error) {
      result = {{"error", error.what()},
                {"is_requests_fault", dynamic_cast<const sluice::ChatRequestError*>(&error) != nullptr}};
    }
    std::cout << sluice::format_json(result) << '\n' << std::flush;
  }
}
