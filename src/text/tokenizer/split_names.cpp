#include "text/tokenizer/split_names.h"

#include <random>

#include "text/tokenizer/split_patterns.h"
#include "text/tokenizer/splitter.h"

namespace sluice {
namespace {

// Files spell one pattern in many ways, so patterns are compared by their work on every kind of neighbour.
std::string sample_text() {
  constexpr std::string_view parts[] = {
      "a", "word", "A",  "WORD", "É",  "é", "\u0301", "ǅ",   "я",   "中", "文", "の", "カ",     "한",  "हि",
      "ก", "1",    "12", "1234", "½",  "٣", "'s",     "'LL", "'",   ".",  ",",  "/",  "_",      "-",   "$",
      "~", "`",    "。", "€",    "🙂", " ", " ",      " ",   "   ", "\t", "\n", "\r", "\u00A0", "\x01"};
  constexpr int sample_parts = 20'000;  // ten times as many as there are pairs
  std::minstd_rand random(1);
  std::string text;
  for (int i = 0; i < sample_parts; ++i) {
    text += parts[random() % std::size(parts)];
  }
  return text;
}

std::vector<std::string_view> words_of(std::string_view text, const TokenizerDefinition& definition) {
  std::vector<std::string_view> words;
  Splitter(definition).split(text, [&](std::string_view word) { words.push_back(word); });
  return words;
}

}  // namespace

std::optional<std::string_view> name_split(const TokenizerDefinition& definition) {
  const std::string text = sample_text();
  const std::vector<std::string_view> words = words_of(text, definition);
  std::optional<std::string_view> best;
  for (const NamedSplit& split : named_splits()) {
    TokenizerDefinition named;
    for (const std::string_view pattern : split.patterns) {
      named.split_steps.push_back({std::string(pattern)});
    }
    if (words_of(text, named) != words) {
      continue;
    }
    // A GGUF has a key for the start token, but none for ignore_merges.
    if (split.ignore_merges == definition.ignore_merges) {
      return split.names[0];
    }
    best = best.value_or(split.names[0]);
  }
  return best;
}

}  // namespace sluice
