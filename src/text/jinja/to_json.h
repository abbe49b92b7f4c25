// The `tojson` filter that transformers puts in place of Jinja2's: Python's json.dumps.
#pragma once

#include "text/jinja/arguments.h"

namespace sluice::jinja {

// Takes ensure_ascii, indent, separators and sort_keys.
Value to_json(Budget& budget, const Value& value, const Arguments& arguments);

}  // namespace sluice::jinja
