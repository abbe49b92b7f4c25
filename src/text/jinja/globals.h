// The functions that every chat template can call: Jinja2's own, and those that transformers adds.
#pragma once

#include <deque>

#include "text/jinja/value.h"

namespace sluice::jinja {

// The one value that a template can change.
class Namespace : public Object {
 public:
  explicit Namespace(Budget& budget) : Object(budget, 0), attributes_(budget) {}

  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const String& name) override;
  void print(StringBuilder& out) override;
  void set(const Value& name, Value value);

 private:
  Dict attributes_;
  bool printing_ = false;
};

// Must outlive every value of its rendering, because it owns the namespaces and values only point at them. So a
// namespace that holds itself does not leak, and a long chain of them is not destroyed by recursion.
class Globals {
 public:
  explicit Globals(Budget& budget) : budget_(budget) {}

  // Undefined where there is no such function.
  Value find(std::string_view name);

 private:
  Value make_namespace(const Arguments& arguments);

  Budget& budget_;
  std::deque<Namespace> namespaces_;
};

}  // namespace sluice::jinja
