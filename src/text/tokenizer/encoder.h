// The way from text to tokens: find added tokens, normalise what lies between, split it into words, merge each word.
#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/byte_pairs.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/splitter.h"

namespace sluice {

class Encoder {
 public:
  // Offsets within a word are 32 bits wide, and NFC may triple a text.
  static constexpr uint64_t text_limit_bytes = gib;

  explicit Encoder(const TokenizerDefinition& definition);

  // A control token's spelling is that token only where `reads_control` accepts its place in `text`.
  std::vector<Token> encode(std::string_view text, FunctionRef<bool(TextRange)> reads_control) const;
  std::vector<TextRange> find_control_tokens(std::string_view text) const;

  const Vocabulary& vocabulary() const { return model_.vocabulary(); }
  bool prefixes_space() const { return normaliser_.prefixes_space || space_prefix_ != SpacePrefix::never; }

 private:
  void encode_stretch(std::string_view stretch, bool starts_text, WordEncoder& words) const;

  AddedTokenFinder raw_tokens_;
  Normaliser normaliser_;
  AddedTokenFinder normalised_tokens_;
  Alphabet alphabet_;
  SpacePrefix space_prefix_;
  Splitter splitter_;
  BytePairModel model_;
};

}  // namespace sluice
