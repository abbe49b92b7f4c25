// Values as text: Python's str and repr.
#pragma once

#include "text/jinja/value.h"

namespace sluice::jinja {

void append_str(StringBuilder& out, const Value& value);
void append_repr(StringBuilder& out, const Value& value);
void append_repr(StringBuilder& out, const Dict& dict);

// A string comes back as it is, markup or not.
String to_str(Budget& budget, const Value& value);
String to_repr(Budget& budget, const Value& value);

}  // namespace sluice::jinja
