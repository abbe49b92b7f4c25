// The methods of strings, lists and dicts that the sandbox allows.
#pragma once

#include "text/jinja/arguments.h"

namespace sluice::jinja {

// Undefined where `self` has no such method.
Value bind_method(Budget& budget, const Value& self, std::string_view name);

using StringMethod = Value (*)(Budget& budget, const String& self, const Arguments& arguments);

// Null where there is none.
StringMethod find_string_method(std::string_view name);

}  // namespace sluice::jinja
