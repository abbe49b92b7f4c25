// Each token's raw bytes, and the way back from bytes to a token.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/definition.h"
#include "text/tokenizer/flat_index.h"
#include "text/tokenizer/string_list.h"

namespace sluice {

// Appends the bytes that a file's spelling stands for. False where it is not written in that alphabet.
bool append_spelt_bytes(Alphabet alphabet, std::string_view spelling, std::string& out);

// The other way, in GPT-2's alphabet.
std::string spell_bytes(std::string_view bytes);

// The byte that "<0x0A>" and its like stand for.
std::optional<unsigned char> fallback_byte(std::string_view spelling);

class Vocabulary {
 public:
  explicit Vocabulary(const TokenizerDefinition& definition);

  int size() const { return kinds_.size(); }
  bool contains(int64_t token) const { return token >= 0 && token < size(); }
  std::string_view piece(Token token) const { return pieces_[token]; }
  TokenKind kind(Token token) const { return kinds_[token]; }

  // Of any kind. Where several tokens have these bytes, an ordinary one is preferred.
  std::optional<Token> find(std::string_view piece) const;
  std::optional<Token> find_ordinary(std::string_view piece) const;
  // The token for one byte alone: some vocabularies leave out bytes that their training text never had.
  std::optional<Token> byte_token(char byte) const { return byte_tokens_[static_cast<unsigned char>(byte)]; }

 private:
  void append(const TokenizerDefinition& definition, const AddedToken* added);
  void build_index(Alphabet alphabet);

  StringList pieces_;             // [token]
  std::vector<TokenKind> kinds_;  // [token]
  FlatIndex index_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace sluice
