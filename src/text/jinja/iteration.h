// Walking over values, and the lazy generators that filters such as `map` and `select` return.
#pragma once

#include "text/jinja/value.h"

namespace sluice::jinja {

// As in Python, it is always true, has no length, and gives each item once.
class Generator : public Object {
 public:
  Generator(Budget& budget, Cursor cursor, int depth) : Object(budget, depth), cursor_(std::move(cursor)) {}

  std::string_view type_name() const override { return "generator"; }
  std::optional<Value> next();

 private:
  Cursor cursor_;
  bool running_ = false;
};

// `depth` is that of the deepest value that `cursor` holds.
Value make_generator(Budget& budget, Cursor cursor, int depth);
// A generator over items that are already known.
Value make_generator(Budget& budget, List items);

bool iterable(const Value& value);
Cursor iterate(Budget& budget, const Value& value);
List collect(Budget& budget, const Value& value);
// Empty where the value has no length.
std::optional<size_t> length(Budget& budget, const Value& value);

}  // namespace sluice::jinja
