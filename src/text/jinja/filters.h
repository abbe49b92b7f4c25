// Jinja2's filters, as in `value | trim`.
#pragma once

#include <span>

#include "text/jinja/arguments.h"

namespace sluice::jinja {

using Filter = Value (*)(Budget& budget, const Value& value, const Arguments& arguments);

// Null where there is none.
Filter find_filter(std::string_view name);
// Fails where there is none.
Filter require_filter(std::string_view name);

struct NamedFilter {
  std::string_view name;
  Filter filter;
};

// The tables that those search, each in the file of its name.
std::span<const NamedFilter> text_filters();
std::span<const NamedFilter> sequence_filters();

}  // namespace sluice::jinja
