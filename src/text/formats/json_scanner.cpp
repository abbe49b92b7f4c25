#include "text/formats/json_scanner.h"

#include <fmt/core.h>

namespace sluice {
namespace {

bool needs_escape(char byte) { return static_cast<unsigned char>(byte) < ' '; }

}  // namespace

void append_escaped(std::string_view text, std::string& json) {
  for (const char byte : text) {
    if (const size_t which = std::string_view("\"\\\n\r\t").find(byte); which != std::string_view::npos) {
      json += {'\\', "\"\\nrt"[which]};
    } else if (needs_escape(byte)) {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      json += byte;
    }
  }
}

bool JsonScanner::scan(Unread& unread, std::string& json) {
  while (!unread.rest().empty()) {
    const char byte = unread.rest()[0];
    const bool closes = byte == '}' || byte == ']';
    const bool was_in_string = in_string_;
    if (in_string_) {
      copy_in_string(byte, json);
    } else if (byte == '<' || byte == '`' || (closers_.empty() && (closes || byte == ','))) {
      close(json);  // a marker begins, or a number has ended
      return true;
    } else if (closes) {
      json += closers_.back();
      closers_.pop_back();
    } else {
      json += byte;
      in_string_ = byte == '"';
      closers_ += byte == '{' ? "}" : byte == '[' ? "]" : "";
    }
    // A closer of the wrong kind is left for the bracket that it belongs to.
    unread.take(was_in_string || !closes || json.back() == byte ? 1 : 0);
    if ((was_in_string || closes) && !in_string_ && closers_.empty()) {
      return true;
    }
  }
  return false;
}

void JsonScanner::copy_in_string(char byte, std::string& json) {
  if (after_backslash_) {
    // A backslash that starts no escape, as in a regular expression, is meant as itself.
    json += std::string_view("\"\\/bfnrtu").find(byte) != std::string_view::npos ? "\\" : "\\\\";
  } else if (byte == '"') {
    in_string_ = false;
  }
  after_backslash_ = byte == '\\' && !after_backslash_;
  if (needs_escape(byte)) {
    append_escaped({&byte, 1}, json);
  } else if (!after_backslash_) {
    json += byte;
  }
}

void JsonScanner::close(std::string& json) {
  json += in_string_ ? "\"" : "";
  json.append(closers_.rbegin(), closers_.rend());
  *this = {};
}

}  // namespace sluice
