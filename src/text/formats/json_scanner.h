// Copies one JSON value as its bytes come, and mends the slips that models make most.
#pragma once

#include <string>
#include <string_view>

#include "text/formats/unread.h"

namespace sluice {

// Appends `text` as it stands between the quotes of a JSON string.
void append_escaped(std::string_view text, std::string& json);

// It follows only strings and brackets. A raw newline in a string is escaped, and a bracket left open is closed.
class JsonScanner {
 public:
  // Moves bytes to `json`. True once the value is whole; the scanner is then ready for another.
  bool scan(Unread& unread, std::string& json);
  // Closes what is open.
  void close(std::string& json);

 private:
  void copy_in_string(char byte, std::string& json);

  std::string closers_;  // of the open brackets, innermost last
  bool in_string_ = false;
  bool after_backslash_ = false;
};

}  // namespace sluice
