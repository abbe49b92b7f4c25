#include "server/http/json_body.h"

#include <charconv>

#include <nlohmann/json.hpp>

#include "base/json_tree.h"
#include "server/api_error.h"

namespace sluice::server {
namespace {

constexpr size_t escape_bytes = 6;  // \uXXXX

enum class Half { none, high, low };

Half surrogate_at(std::string_view text, size_t at) {
  const std::string_view escape = text.substr(at, escape_bytes);
  unsigned unit = 0;
  if (escape.starts_with("\\u")) {
    std::from_chars(escape.data() + 2, escape.data() + escape.size(), unit, 16);
  }
  return unit < 0xD800 || unit > 0xDFFF ? Half::none : unit < 0xDC00 ? Half::high : Half::low;
}

void replace_lone_surrogates(std::string& text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const Half half = surrogate_at(text, at);
    if (half == Half::high && surrogate_at(text, at + escape_bytes) == Half::low) {
      at += escape_bytes;
    } else if (half != Half::none) {
      text.replace(at, escape_bytes, "\\uFFFD");
    }
  }
}

}  // namespace

uint64_t count_json_values(std::string_view text) {
  uint64_t count = 1;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (letter == '\\') {
      ++at;
    } else if (!in_string && (letter == ',' || letter == '[' || letter == '{')) {
      ++count;
    }
  }
  return count;
}

Json parse_json_body(std::string text) {
  if (text.empty()) {
    fail_request(Fault::bad_request, "The request has no body. Send a JSON object.");
  }
  // The library would take the first for the end of the text.
  if (text.find('\0') != std::string::npos) {
    fail_request(Fault::bad_request,
                 "The body holds zero bytes, as UTF-16 and compressed data do. Send JSON in UTF-8.");
  }
  replace_lone_surrogates(text);
  Json body;
  try {
    body = build_json(text, "The body", "Send a JSON object in UTF-8.", json_key_limit);
  } catch (const Error& error) {
    throw ApiError(Fault::bad_request, error.what());
  }
  if (!body.is_object()) {
    fail_request(Fault::bad_request, "The body is a JSON {}. Send a JSON object.", body.type_name());
  }
  return body;
}

}  // namespace sluice::server
