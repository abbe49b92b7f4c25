// A request's body as a JSON object, and what that will cost before it is parsed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"

namespace sluice::server {

// Templates and schemas search an object key by key.
inline constexpr int json_key_limit = 4096;

struct JsonCensus {
  uint64_t blocks = 0;  // strings, keys, lists and objects: each is a block of the heap
  uint64_t levels = 0;  // the depths of all values, summed, an empty list or object being taken to hold one
};

// Builds nothing. A string under the key "arguments" is counted as the JSON that it will be parsed into.
JsonCensus take_census(std::string_view text);

// Strict JSON, but for a byte order mark, and for half of a surrogate pair, which becomes U+FFFD: JavaScript leaves one
// wherever it cuts a string inside an emoji. Fails with Fault::bad_request.
Json parse_json_body(std::string text);

}  // namespace sluice::server
