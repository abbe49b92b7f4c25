#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json_tree.h"

namespace sluice {
namespace {

// Rewrites Python's words for non-finite numbers.
std::string make_strict(std::string_view text) {
  std::string strict;
  strict.reserve(text.size());
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      strict += letter;
      in_string = letter != '"';
      if (letter == '\\' && ++at < text.size()) {
        strict += text[at];
      }
    } else if (text.substr(at).starts_with("Infinity")) {
      strict += "1.7976931348623157e308";
      at += 7;
    } else if (text.substr(at).starts_with("NaN")) {
      strict += "null";
      at += 2;
    } else {
      strict += letter;
      in_string = letter == '"';
    }
  }
  return strict;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  refuse_utf16(text, source);
  return build_json(make_strict(text), source, "Correct it, or fetch it again.");
}

std::string format_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace sluice
