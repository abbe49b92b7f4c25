// Python's two ways to fill in a pattern: the % operator and str.format.
#pragma once

#include "text/jinja/arguments.h"

namespace sluice::jinja {

// `values` is a tuple, a dict for a pattern with names in it, or one value.
String format_with_percent(Budget& budget, const String& pattern, const Value& values);
String format_with_braces(Budget& budget, const String& pattern, const Arguments& arguments);

}  // namespace sluice::jinja
