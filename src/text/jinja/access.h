// Attributes, items and slices, as Jinja2's sandbox looks them up.
#pragma once

#include "text/jinja/value.h"

namespace sluice::jinja {

// value.name prefers a method to an item of that name, and value[key] an item. What is absent is undefined.
Value get_attribute(Budget& budget, const Value& value, const String& name);
Value get_item(Budget& budget, const Value& value, const Value& key);
// A method, or an object's attribute, and never an item.
Value get_member(Budget& budget, const Value& value, const String& name);
// `path` is an index, or keys joined by dots as in "function.name". None is the value itself.
Value get_path(Budget& budget, Value value, const Value& path, const Value& fallback = None{});

// Each bound is an integer or none.
Value get_slice(Budget& budget, const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace sluice::jinja
