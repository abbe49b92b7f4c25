// Rewrites the forms of message that clients send but a template mishandles, and leaves alone those that it handles.
//
// Few templates refuse such a form: most drop it, or print it as Python would. So each question about a template is
// settled by rendering a small conversation and looking at the result.
#pragma once

#include <string_view>

#include "base/json.h"
#include "text/jinja/template.h"

namespace sluice {

// Covers the developer role, content as a list of parts, and tool arguments as a JSON string.
void adapt_messages(const jinja::Template& compiled, std::string_view source, Json& variables);

// Gives an empty content to each message that has none, and returns whether there were any.
bool fill_missing_content(Json& variables);

}  // namespace sluice
