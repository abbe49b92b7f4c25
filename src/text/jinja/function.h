// A built-in function, or a method bound to its value.
#pragma once

#include "text/jinja/arguments.h"
#include "text/jinja/value.h"

namespace sluice::jinja {

class Function : public Object {
 public:
  using Body = std::function<Value(const Arguments&)>;

  Function(Budget& budget, Body body, int depth) : Object(budget, depth), body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  Body body_;
};

// `depth` is that of the deepest value that `body` holds.
inline Value make_function(Budget& budget, Function::Body body, int depth = 0) {
  return Value(std::make_shared<Function>(budget, std::move(body), depth));
}

}  // namespace sluice::jinja
