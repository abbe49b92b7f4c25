// Jinja2's tests, as in `value is string`.
#pragma once

#include "text/jinja/arguments.h"

namespace sluice::jinja {

using Test = bool (*)(Budget& budget, const Value& value, const Arguments& arguments);

// Null where there is none.
Test find_test(std::string_view name);
// Fails where there is none.
Test require_test(std::string_view name);

}  // namespace sluice::jinja
