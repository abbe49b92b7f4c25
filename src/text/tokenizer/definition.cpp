#include "text/tokenizer/definition.h"

#include <algorithm>

namespace sluice {

void TokenizerDefinition::rank_by_id() {
  scores.resize(kinds.size());
  for (size_t token = 0; token < scores.size(); ++token) {
    scores[token] = -static_cast<double>(token);
  }
}

void TokenizerDefinition::frame_as_bert(Token start, Token end) {
  single_frame = {{start}, {FramePart::first_text}, {end}};
  pair_frame = {{start}, {FramePart::first_text}, {end}, {FramePart::second_text, 1}, {end, 1}};
}

void TokenizerDefinition::frame_as_roberta(Token start, Token end) {
  single_frame = {{start}, {FramePart::first_text}, {end}};
  pair_frame = {{start}, {FramePart::first_text}, {end}, {end}, {FramePart::second_text}, {end}};
}

void TokenizerDefinition::frame_by_spelling(std::optional<Token> start, std::optional<Token> end) {
  if (!start || !end) {
    single_frame.clear();
  } else if (spelling(*start) == "<s>") {
    frame_as_roberta(*start, *end);
  } else {
    frame_as_bert(*start, *end);
  }
}

std::optional<Token> TokenizerDefinition::find(std::string_view spelling) const {
  if (spelling.empty()) {
    return std::nullopt;
  }
  if (const auto found = std::ranges::find(added, spelling, &AddedToken::spelling); found != added.end()) {
    return found->token;
  }
  for (size_t token = 0; token < spellings.size(); ++token) {
    if (spellings[token] == spelling) {
      return token;
    }
  }
  return std::nullopt;
}

std::string_view TokenizerDefinition::spelling(int64_t token) const {
  if (const auto found = std::ranges::find(added, token, &AddedToken::token); found != added.end()) {
    return found->spelling;
  }
  return token >= 0 && std::cmp_less(token, spellings.size()) ? spellings[token] : std::string_view();
}

std::optional<Token> TokenizerDefinition::find_named(std::string_view name) const {
  const auto found = std::ranges::find_if(named_tokens, [&](const auto& named) { return named.first == name; });
  return found == named_tokens.end() ? std::nullopt : find(found->second);
}

Token TokenizerDefinition::required_unknown_token() const {
  if (!unknown_token || spelling(*unknown_token).empty()) {
    fail("{} has no unknown token, such as [UNK] or <unk>, for text outside its vocabulary. Fetch it again.", source);
  }
  return *unknown_token;
}

}  // namespace sluice
