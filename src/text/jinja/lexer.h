// Cuts a template into lexemes, dropping the white space that trim_blocks, lstrip_blocks and `-` call for.
#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace sluice::jinja {

struct Lexeme {
  enum class Kind { text, name, symbol, constant, end };

  Kind kind = Kind::end;
  int line = 0;
  std::string spelling;  // a tag's delimiters are the symbols {{ }} {% and %}, whatever signs they carried
  Value value;           // of text, or a constant
};

// The last lexeme is always the end.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace sluice::jinja
