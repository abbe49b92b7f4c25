#include "text/tokenizer/encoder.h"

#include <string>

namespace sluice {
namespace {

constexpr auto everywhere = [](TextRange) { return true; };

// Appends the added tokens of `text` to `out`, and hands each stretch between them to `encode_gap`, in order.
void cut_at_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                         FunctionRef<bool(TextRange)> reads_control, std::vector<Token>& out,
                         FunctionRef<void(std::string_view gap, bool first)> encode_gap) {
  for (size_t done = 0; done < text.size();) {
    const std::optional<AddedTokenFinder::Match> match = finder.find(text, done, reads_control);
    const size_t gap_end = match ? match->taken.begin : text.size();
    if (gap_end > done) {
      encode_gap(text.substr(done, gap_end - done), done == 0);
    }
    if (!match) {
      return;
    }
    out.push_back(match->added->token);
    done = match->taken.end;
  }
}

}  // namespace

Encoder::Encoder(const TokenizerDefinition& definition)
    : raw_tokens_(definition, /*normalised=*/false),
      normaliser_(definition.normaliser),
      normalised_tokens_(definition, /*normalised=*/true),
      alphabet_(definition.alphabet),
      space_prefix_(definition.space_prefix),
      splitter_(definition),
      model_(definition) {}

std::vector<Token> Encoder::encode(std::string_view text, FunctionRef<bool(TextRange)> reads_control) const {
  if (text.size() > text_limit_bytes) {
    fail("the text is longer than the limit of {}. Tokenize it in parts.", format_size(text_limit_bytes));
  }
  std::vector<Token> tokens;
  WordEncoder words(model_, tokens);
  cut_at_added_tokens(raw_tokens_, text, reads_control, tokens, [&](std::string_view raw, bool starts_text) {
    // No control token is among these, so normalising cannot make one out of text.
    cut_at_added_tokens(normalised_tokens_, normaliser_(raw), everywhere, tokens,
                        [&](std::string_view gap, bool first) { encode_stretch(gap, starts_text && first, words); });
  });
  return tokens;
}

void Encoder::encode_stretch(std::string_view stretch, bool starts_text, WordEncoder& words) const {
  std::string text = alphabet_ == Alphabet::characters ? fold_space_marks(stretch) : std::string(stretch);
  const bool wants_space = space_prefix_ == SpacePrefix::always || (space_prefix_ == SpacePrefix::first && starts_text);
  if (wants_space && !text.starts_with(' ')) {
    text.insert(0, 1, ' ');
  }
  splitter_.split(text, [&](std::string_view word) { words.encode(word); });
}

std::vector<TextRange> Encoder::find_control_tokens(std::string_view text) const {
  std::vector<TextRange> ranges;
  size_t from = 0;
  while (const std::optional<AddedTokenFinder::Match> match = raw_tokens_.find(text, from, everywhere)) {
    from = match->taken.end;
    if (match->added->control) {
      ranges.push_back(match->spelling);
    }
  }
  return ranges;
}

}  // namespace sluice
