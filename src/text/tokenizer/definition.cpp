#include "text/tokenizer/definition.h"

#include <algorithm>

namespace sluice {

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

}  // namespace sluice
