// The parts that forms are built from, as the formats of xgrammar's structural tags.
#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"

namespace sluice::form {

// Of a run of white space, so that a model cannot loop on it.
inline constexpr int space_limit = 24;

Json text(std::string_view exact);
Json pattern(std::string_view regex);
Json space();
Json any_text_without(const std::vector<std::string_view>& markers);
// These take an enforceable schema. The last is for a string that is written with no quotes or escapes.
Json json(Json schema);
Json gemma_object(Json schema);
Json bare_string(const Json& schema, std::string_view closing_marker);

Json sequence(std::vector<Json> parts);
Json either(std::vector<Json> options);
Json optional(Json part);
Json repeated(Json part);

}  // namespace sluice::form
