#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace sluice {
namespace {

// Rewrites Python's words for non-finite numbers, and bounds the nesting before anything recurses on it.
std::string make_strict(std::string_view text, std::string_view source) {
  std::string strict;
  strict.reserve(text.size());
  bool in_string = false;
  int depth = 0;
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
      depth += static_cast<int>(letter == '[' || letter == '{') - static_cast<int>(letter == ']' || letter == '}');
      if (depth > json_depth_limit) {
        fail("{} nests deeper than the limit of {} levels. Flatten it.", source, json_depth_limit);
      }
    }
  }
  return strict;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16. Save it as UTF-8.", source);
  }
  try {
    return Json::parse(make_strict(text, source));
  } catch (const Json::exception& error) {
    // Past the library's "[json.exception.parse_error.101] ", and short of an echo of a whole long token.
    const std::string_view reason = error.what();
    fail("{} is not valid JSON ({}). Correct it, or fetch it again.", source, reason.substr(reason.find(' ') + 1, 200));
  }
}

std::string format_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace sluice
