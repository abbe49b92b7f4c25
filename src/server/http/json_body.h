// A request's body as a JSON object, and what that will cost before it is parsed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"

namespace sluice::server {

// Templates and schemas search an object key by key.
inline constexpr int json_key_limit = 4096;

// No fewer than the values in the text, without building any.
uint64_t count_json_values(std::string_view text);

// Strict JSON, but for a byte order mark, and for half of a surrogate pair, which becomes U+FFFD: JavaScript leaves one
// wherever it cuts a string inside an emoji. Fails with Fault::bad_request.
Json parse_json_body(std::string text);

}  // namespace sluice::server
