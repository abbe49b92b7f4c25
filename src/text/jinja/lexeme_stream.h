// The parsers' place among the lexemes of a template.
#pragma once

#include <algorithm>

#include "text/jinja/lexer.h"

namespace sluice::jinja {

class LexemeStream {
 public:
  // One level of the source's nesting, for as long as it lives.
  class Nested {
   public:
    explicit Nested(LexemeStream& stream) : stream_(stream) {
      if (++stream.nesting_ > nesting_limit) {
        fail_at<LimitExceeded>(stream.line(), "it nests past the limit of {} levels", nesting_limit);
      }
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --stream_.nesting_; }

   private:
    LexemeStream& stream_;
  };

  explicit LexemeStream(std::string_view source) : lexemes_(lex(source)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)]; }
  int line() const { return peek().line; }
  const Lexeme& next() { return lexemes_[std::min(at_++, lexemes_.size() - 1)]; }

  // `spelling` is that of a name or a symbol.
  bool at(std::string_view spelling, size_t ahead = 0) const { return peek(ahead).spelling == spelling; }
  bool take(std::string_view spelling) {
    const bool found = at(spelling);
    at_ += found ? 1 : 0;
    return found;
  }
  void expect(std::string_view spelling) {
    if (!take(spelling)) {
      unexpected(fmt::format("'{}'", spelling));
    }
  }
  const std::string& expect_name() {
    if (peek().kind != Lexeme::Kind::name) {
      unexpected("a name");
    }
    return next().spelling;
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const std::string_view quote = peek().kind == Lexeme::Kind::name || peek().kind == Lexeme::Kind::symbol ? "'" : "";
    fail_at(line(), "{0} is expected, not {1}{2:.80}{1}", wanted, quote, peek().spelling);
  }

 private:
  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  int nesting_ = 0;
};

}  // namespace sluice::jinja
