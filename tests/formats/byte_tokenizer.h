// A tokenizer whose first 256 tokens are the bytes, so that a test can cut an answer anywhere.
#pragma once

#include <string>
#include <vector>

#include "text/tokenizer/definition.h"
#include "tokenizer/byte_level.h"

namespace sluice::testing {

inline constexpr Token stop_token = 256;

// The `controls` follow the stop token, and the ordinary `words` follow those.
inline Tokenizer byte_tokenizer(const std::vector<std::string>& controls = {},
                                const std::vector<std::string>& words = {}) {
  TokenizerDefinition definition{.stop_tokens = {stop_token},
                                 .named_tokens = {{"bos_token", ""}, {"eos_token", "<stop>"}}};
  for (int byte = 0; byte < 256; ++byte) {
    definition.spellings.push_back(byte_level_spelling(byte));
    definition.kinds.push_back(TokenKind::ordinary);
  }
  const auto add = [&](const std::string& spelling, bool control) {
    definition.added.push_back({stop_token + static_cast<Token>(definition.added.size()), spelling, control});
  };
  add("<stop>", true);
  for (const std::string& spelling : controls) {
    add(spelling, true);
  }
  for (const std::string& spelling : words) {
    add(spelling, false);
  }
  return Tokenizer(definition);
}

}  // namespace sluice::testing
