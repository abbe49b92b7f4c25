#include "text/jinja/lexer.h"

#include <algorithm>

#include "text/jinja/characters.h"
#include "text/jinja/numbers.h"

namespace sluice::jinja {
namespace {

constexpr std::string_view digits = "0123456789_";

// Line ends become \n, and one at the very end is dropped.
std::string with_plain_line_ends(std::string_view source) {
  std::string result;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) {
      result += source[at] == '\r' ? '\n' : source[at];
    }
  }
  if (result.ends_with('\n')) {
    result.pop_back();
  }
  return result;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_space(character_at(text, previous_character(text, text.size())))) {
    text = text.substr(0, previous_character(text, text.size()));
  }
  return text;
}

// Reads the escape that `rest` starts with, just past its backslash, as Python's unicode-escape codec does.
std::string take_escape(std::string_view& rest) {
  const char letter = rest[0];
  const size_t hex_digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  const size_t octal_digits = std::min({rest.find_first_not_of("01234567"), rest.size(), size_t{3}});
  if (hex_digits + octal_digits > 0) {
    const std::string_view number = hex_digits > 0 ? rest.substr(1, hex_digits) : rest.substr(0, octal_digits);
    const bool whole = number.size() >= hex_digits && number.find_first_not_of("0123456789abcdefABCDEF") == absent;
    const Integer code = whole ? *parse_integer(number, hex_digits > 0 ? 16 : 8) : -1;
    if (code < 0 || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      fail<Fault>("an escape in a string does not name a character");
    }
    rest.remove_prefix(hex_digits > 0 ? hex_digits + 1 : octal_digits);
    return to_utf8(static_cast<char32_t>(code));
  }
  if (letter == 'N') {
    fail<Fault>("escapes that name a character by \\N are not supported");
  }
  const size_t known = std::string_view("\\'\"abfnrtv").find(letter);
  if (known == absent && letter != '\n') {
    return "\\";
  }
  rest.remove_prefix(1);
  return known == absent ? "" : std::string(1, "\\'\"\a\b\f\n\r\t\v"[known]);
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_line_ends(source)) {}

  std::vector<Lexeme> run() {
    try {
      if (const size_t valid = valid_utf8_prefix(source_); valid < source_.size()) {
        move_to(valid);
        fail<Fault>("it is not valid UTF-8");
      }
      while (at_ < source_.size()) {
        read_text_and_tag();
      }
      add(Lexeme::Kind::end, "the end of the template");
    } catch (Fault& fault) {
      fault.line = line_;
      throw;
    }
    return std::move(lexemes_);
  }

 private:
  std::string_view from(size_t at) const { return std::string_view(source_).substr(std::min(at, source_.size())); }
  char peek(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  size_t after_any(size_t at, std::string_view letters) const {
    return std::min(source_.find_first_not_of(letters, at), source_.size());
  }
  size_t after_spaces(size_t at) const {
    while (at < source_.size() && is_space(character_at(source_, at))) {
      at = next_character(source_, at);
    }
    return at;
  }
  size_t after_sign(size_t at) const { return among(peek(at), "+-") ? at + 1 : at; }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::ranges::count(from(at_).substr(0, at - at_), '\n'));
    at_ = at;
  }

  void add(Lexeme::Kind kind, std::string_view spelling, Value value = {}) {
    if (lexemes_.size() == lexeme_limit) {
      fail<LimitExceeded>("it passes the limit of {} words and symbols", lexeme_limit);
    }
    lexemes_.push_back({kind, line_, std::string(spelling), std::move(value)});
  }

  // The text up to the tag that opens at `tag`.
  void read_text(size_t tag) {
    std::string_view text = from(at_).substr(0, tag - at_);
    const size_t last_line = text.rfind('\n') + 1;
    const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
    if (peek(tag + 2) == '-') {
      text = without_trailing_space(text);
    } else if (among(peek(tag + 1), "%#") && peek(tag + 2) != '+' && starts_line &&
               without_trailing_space(text).size() <= last_line) {
      text = text.substr(0, last_line);
    }
    if (!text.empty()) {
      add(Lexeme::Kind::text, "plain text", String(text));
    }
    move_to(tag);
  }

  // Where what follows a tag starts, if the tag closes at `at`.
  std::optional<size_t> after_closer(size_t at, std::string_view closer) const {
    const bool block = closer != "}}";
    if (peek(at) == '-' && from(at + 1).starts_with(closer)) {
      return after_spaces(at + 3);
    }
    if (block && peek(at) == '+' && from(at + 1).starts_with(closer)) {
      return at + 3;
    }
    if (from(at).starts_with(closer)) {
      return block && peek(at + 2) == '\n' ? at + 3 : at + 2;
    }
    return std::nullopt;
  }

  // The same for a whole block tag that opens at `tag` and holds only `word`.
  std::optional<size_t> after_lone_word(size_t tag, std::string_view word) const {
    const size_t start = after_spaces(after_sign(tag + 2));
    if (!from(start).starts_with(word)) {
      return std::nullopt;
    }
    const size_t closer = after_spaces(start + word.size());
    return word == "raw" && from(closer).starts_with("%}") ? closer + 2 : after_closer(closer, "%}");
  }

  void read_text_and_tag() {
    size_t tag = source_.find('{', at_);
    while (tag != absent && !among(peek(tag + 1), "{%#")) {
      tag = source_.find('{', tag + 1);
    }
    read_text(std::min(tag, source_.size()));
    if (tag == absent) {
      return;
    }
    if (source_[tag + 1] == '#') {
      skip_comment();
    } else if (source_[tag + 1] == '{') {
      read_tag("{{", "}}");
    } else if (const std::optional<size_t> raw = after_lone_word(tag, "raw")) {
      move_to(*raw);
      read_raw();
    } else {
      read_tag("{%", "%}");
    }
  }

  void skip_comment() {
    const size_t start = after_sign(at_ + 2);
    const size_t closer = source_.find("#}", start);
    if (closer == absent) {
      fail<Fault>("a comment is not closed");
    }
    move_to(*after_closer(closer > start && among(source_[closer - 1], "+-") ? closer - 1 : closer, "#}"));
  }

  void read_raw() {
    for (size_t tag = source_.find("{%", at_); tag != absent; tag = source_.find("{%", tag + 2)) {
      if (const std::optional<size_t> end = after_lone_word(tag, "endraw")) {
        read_text(tag);
        move_to(*end);
        return;
      }
    }
    fail<Fault>("raw has no endraw");
  }

  void read_tag(std::string_view opener, std::string_view closer) {
    add(Lexeme::Kind::symbol, opener);
    open_brackets_ = 0;
    for (move_to(after_spaces(after_sign(at_ + 2))); at_ < source_.size(); move_to(after_spaces(at_))) {
      if (const std::optional<size_t> end = open_brackets_ == 0 ? after_closer(at_, closer) : std::nullopt) {
        add(Lexeme::Kind::symbol, closer);
        move_to(*end);
        return;
      }
      const char32_t first = character_at(source_, at_);
      if (first == '"' || first == '\'') {
        read_string();
      } else if (first >= '0' && first <= '9') {
        read_number();
      } else if (first == '_' || is_letter(first)) {
        read_name();
      } else {
        read_symbol();
      }
    }
  }

  void read_string() {
    std::string text;
    std::string_view rest = from(at_ + 1);
    while (!rest.starts_with(source_[at_])) {
      if (rest.size() < 2) {
        fail<Fault>("a string is not closed");
      }
      const char letter = rest[0];
      rest.remove_prefix(1);
      text += letter == '\\' ? take_escape(rest) : std::string(1, letter);
    }
    add(Lexeme::Kind::constant, "a string", String(text));
    move_to(source_.size() - rest.size() + 1);
  }

  void read_number() {
    const auto digit_at = [&](size_t at) { return peek(at) >= '0' && peek(at) <= '9'; };
    const bool prefixed = source_[at_] == '0' && among(peek(at_ + 1), "xXoObB");
    const size_t whole_end = prefixed ? after_any(at_ + 2, "0123456789abcdefABCDEF_") : after_any(at_, digits);
    size_t end = whole_end;
    // After a dot there is no fraction: items.0.1 is two indices.
    if (!prefixed && source_[at_ - 1] != '.') {
      end = peek(end) == '.' && digit_at(end + 1) ? after_any(end + 1, digits) : end;
      end = among(peek(end), "eE") && digit_at(after_sign(end + 1)) ? after_any(after_sign(end + 1), digits) : end;
    }
    const std::string_view text = from(at_).substr(0, end - at_);
    const std::optional<Value> number =
        end == whole_end ? std::optional<Value>(parse_integer(text, 0)) : std::optional<Value>(parse_float(text));
    if (!number) {
      fail<Fault>("'{:.80}' is not a number", text);
    }
    add(Lexeme::Kind::constant, "a number", *number);
    move_to(end);
  }

  void read_name() {
    size_t end = at_;
    while (end < source_.size() && (source_[end] == '_' || is_alphanumeric(character_at(source_, end)))) {
      end = next_character(source_, end);
    }
    add(Lexeme::Kind::name, from(at_).substr(0, end - at_));
    move_to(end);
  }

  void read_symbol() {
    constexpr std::string_view pairs[] = {"//", "**", "==", "!=", ">=", "<="};
    const bool is_pair = std::ranges::find(pairs, from(at_).substr(0, 2)) != std::end(pairs);
    const std::string_view symbol = from(at_).substr(0, is_pair ? 2 : next_character(source_, at_) - at_);
    open_brackets_ += among(symbol[0], "([{") ? 1 : among(symbol[0], ")]}") ? -1 : 0;
    if (open_brackets_ < 0 || (!is_pair && !among(symbol[0], "+-*/%~()[]{}<>=.,:|"))) {
      fail<Fault>("'{}' is out of place", symbol);
    }
    add(Lexeme::Kind::symbol, symbol);
    move_to(at_ + symbol.size());
  }

  std::string source_;
  size_t at_ = 0;
  int line_ = 1;
  int open_brackets_ = 0;  // within them, }} is two braces
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (source.size() > source_limit_bytes) {
    fail_at<LimitExceeded>(1, "it is longer than the limit of {} MiB", source_limit_bytes >> 20);
  }
  return Lexer(source).run();
}

}  // namespace sluice::jinja
