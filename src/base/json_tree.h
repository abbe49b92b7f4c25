// Builds a Json from strict JSON text, in time and memory that are in proportion to the text.
#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

#include "base/json.h"

namespace sluice {

// A key that comes twice keeps its first place and its last value, as in Python. A byte order mark is skipped.
// An error names `source` and a place, ends in `remedy` where the syntax is at fault, and quotes next to nothing.
Json build_json(std::string_view text, std::string_view source, std::string_view remedy,
                size_t key_limit = std::numeric_limits<size_t>::max());

}  // namespace sluice
