// What is done to text before it is split into words.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// SentencePiece's stand-in for a space, U+2581.
inline constexpr std::string_view space_mark = "▁";

struct Normaliser {
  bool composes = false;        // Unicode's NFC
  bool prefixes_space = false;  // even before a space
  bool marks_spaces = false;    // see fold_space_marks

  // Invalid UTF-8 passes through unchanged.
  std::string operator()(std::string_view text) const;
};

// SentencePiece turns spaces into marks, in the text and the vocabulary alike. Going the other way makes the same
// strings equal, and leaves each token spelt as the text that it stands for.
std::string fold_space_marks(std::string_view text);

}  // namespace sluice
