#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <charconv>

#include "text/tokenizer/utf8.h"

namespace sluice {
namespace {

// GPT-2's alphabet, by code point: a visible Latin-1 character stands for itself, and U+0100 onwards for the other 68
// bytes in order. -1 is no part of it.
constexpr auto bytes_by_letter = [] {
  std::array<int16_t, 256 + 68> table{};
  table.fill(-1);
  int next_stand_in = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table[visible ? byte : next_stand_in++] = byte;
  }
  return table;
}();

constexpr auto letters_by_byte = [] {
  std::array<int16_t, 256> table{};
  for (size_t letter = 0; letter < bytes_by_letter.size(); ++letter) {
    if (bytes_by_letter[letter] >= 0) {
      table[bytes_by_letter[letter]] = letter;
    }
  }
  return table;
}();

size_t hash_of(std::string_view piece) { return std::hash<std::string_view>()(piece); }

// [token]: its entry among the added tokens, or null.
std::vector<const AddedToken*> added_by_token(const TokenizerDefinition& definition) {
  std::vector<const AddedToken*> entries(definition.spellings.size());
  for (const AddedToken& added : definition.added) {
    entries.resize(std::max<size_t>(entries.size(), added.token + 1));
    entries[added.token] = &added;
  }
  return entries;
}

}  // namespace

bool append_spelt_bytes(Alphabet alphabet, std::string_view spelling, std::string& out) {
  if (alphabet == Alphabet::plain) {
    out += spelling;
    return true;
  }
  if (alphabet == Alphabet::characters) {
    out += fold_space_marks(spelling);
    return spelling.find(' ') == std::string_view::npos;
  }
  while (!spelling.empty()) {
    const utf8::Sequence next = utf8::first_sequence(spelling);
    const char32_t letter = utf8::code_point(spelling.substr(0, next.bytes));
    if (next.form != utf8::Form::valid || letter >= bytes_by_letter.size() || bytes_by_letter[letter] < 0) {
      return false;
    }
    out += static_cast<char>(bytes_by_letter[letter]);
    spelling.remove_prefix(next.bytes);
  }
  return true;
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) {
    const int letter = letters_by_byte[byte];
    if (letter < 0x80) {
      spelling += static_cast<char>(letter);
    } else {
      spelling += {static_cast<char>(0xC0 | letter >> 6), static_cast<char>(0x80 | (letter & 0x3F))};
    }
  }
  return spelling;
}

std::optional<unsigned char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  unsigned char byte = 0;
  const bool whole = std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5];
  return whole ? std::optional(byte) : std::nullopt;
}

Vocabulary::Vocabulary(const TokenizerDefinition& definition) {
  for (const AddedToken* added : added_by_token(definition)) {
    append(definition, added);
  }
  pieces_.shrink_to_fit();
  build_index(definition.alphabet);
}

void Vocabulary::append(const TokenizerDefinition& definition, const AddedToken* added) {
  const Token token = size();
  const bool listed = std::cmp_less(token, definition.spellings.size());
  const std::string_view spelling = listed ? definition.spellings[token] : "";
  TokenKind kind = spelling.empty() ? TokenKind::unused : definition.kinds[token];
  std::string piece;
  if (added != nullptr && added->control) {
    kind = TokenKind::control;
    piece = added->spelling;
  } else if (added != nullptr && (kind == TokenKind::unused || added->spelling != spelling)) {
    kind = TokenKind::verbatim;
    piece = definition.alphabet == Alphabet::characters ? fold_space_marks(added->spelling) : added->spelling;
  } else if (kind == TokenKind::byte) {
    const std::optional<unsigned char> byte = fallback_byte(spelling);
    if (!byte) {
      fail("{} marks token {} as a byte, but does not spell it as <0x0A> is. Convert the model again.",
           definition.source, token);
    }
    piece += static_cast<char>(*byte);
    byte_tokens_[*byte] = token;
  } else if (kind == TokenKind::ordinary && !append_spelt_bytes(definition.alphabet, spelling, piece)) {
    kind = TokenKind::verbatim;
    piece = spelling;
  }
  pieces_.push_back(piece);
  kinds_.push_back(kind);
}

void Vocabulary::build_index(Alphabet alphabet) {
  index_ = FlatIndex(size());
  for (const bool ordinary : {true, false}) {
    for (Token token = 0; token < size(); ++token) {
      if ((kind(token) == TokenKind::ordinary) == ordinary && kind(token) != TokenKind::unused) {
        index_.insert(hash_of(piece(token)), [&](Token other) { return piece(other) == piece(token); }, token);
      }
    }
  }
  if (alphabet == Alphabet::bytes) {
    for (int byte = 0; byte < 256; ++byte) {
      byte_tokens_[byte] = find_ordinary(std::string(1, static_cast<char>(byte)));
    }
  }
}

std::optional<Token> Vocabulary::find(std::string_view piece) const {
  return index_.find(hash_of(piece), [&](Token token) { return pieces_[token] == piece; });
}

std::optional<Token> Vocabulary::find_ordinary(std::string_view piece) const {
  const std::optional<Token> token = find(piece);
  return token && kind(*token) == TokenKind::ordinary ? token : std::nullopt;
}

}  // namespace sluice
