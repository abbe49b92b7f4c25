// Turns arguments that are written as Python's or Gemma's literals into a JSON object, as their bytes come.
#pragma once

#include <string>
#include <string_view>

#include "text/formats/answer_shape.h"
#include "text/formats/unread.h"

namespace sluice {

// Either notation may borrow the other's quotes, words and brackets. The result is valid JSON whatever the text.
class LiteralParser {
 public:
  // `types` is null for a tool that the request does not have.
  LiteralParser(const CallFormat& format, const ParameterTypes* types) : format_(format), types_(types) {}

  // From the opening bracket on. Appends to `json`, and is true once the object is whole.
  bool parse(Unread& unread, std::string& json);
  // Closes what is open.
  void close(std::string& json);

 private:
  enum class State { start, item, bare_key, quoted_key, after_key, value, string, word, done };

  // Each is false where it needs more bytes.
  bool step(Unread& unread, std::string& json);
  bool read_item(Unread& unread, std::string& json);
  bool read_bare(Unread& unread, std::string& json);
  bool read_after_key(Unread& unread, std::string& json);
  bool read_value(Unread& unread, std::string& json);
  bool read_quoted(Unread& unread, std::string& json);

  Sighting find_marker(const Unread& unread, size_t from = 0) const;
  Sighting find_closing_quote(const Unread& unread) const;
  char key_close() const;
  void open_bracket(char closer, std::string& json);
  void open_quote(Unread& unread, const Sighting& quote, std::string& json);
  void end_text(std::string& json);

  const CallFormat& format_;
  const ParameterTypes* types_;
  State state_ = State::start;
  std::string closers_;     // in JSON, of the open brackets, innermost last
  bool is_first_ = true;    // in the innermost bracket
  std::string_view quote_;  // that opened the string
  std::string text_;        // of a bare key or a word
  JsonTypes word_types_ = json_type::any;
};

}  // namespace sluice
