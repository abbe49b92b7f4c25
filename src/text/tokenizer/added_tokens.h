// Finds added tokens in a text: the leftmost, and of those the longest.
#pragma once

#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/definition.h"

namespace sluice {

class AddedTokenFinder {
 public:
  // It bounds the work at each byte of the text.
  static constexpr size_t spelling_limit_bytes = 4096;

  struct Match {
    const AddedToken* added;
    TextRange spelling;
    TextRange taken;  // with the white space that the token strips
  };

  // Takes the tokens that are searched for after normalising, or the others.
  AddedTokenFinder(const TokenizerDefinition& definition, bool normalised);

  // The first match at or after `from`. A control token counts only where `reads_control` accepts its place.
  std::optional<Match> find(std::string_view text, size_t from, FunctionRef<bool(TextRange)> reads_control) const;

 private:
  const AddedToken* longest_at(std::string_view text, size_t begin, FunctionRef<bool(TextRange)> reads_control) const;

  std::vector<AddedToken> tokens_;  // sorted by spelling, which makes them a trie: a prefix's tokens are one range
  std::bitset<256> first_bytes_;
};

}  // namespace sluice
