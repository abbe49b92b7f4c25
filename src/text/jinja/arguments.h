// The arguments of a call, and their binding to the parameters of a built-in function.
#pragma once

#include <array>
#include <span>

#include "text/jinja/value.h"

namespace sluice::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // none for a parameter that is required
};

struct Arguments {
  explicit Arguments(Budget& budget) : positional(budget, List::Kind::tuple), named(budget) {}

  // As in: const auto [text, width] = arguments.bind({{"text"}, {"width", 4}});
  template <size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {
    std::array<Value, Count> values;
    bind_into(parameters, values);
    return values;
  }
  Value only(std::string_view name) const { return bind({{name}})[0]; }
  void require_none() const { bind_into({}, {}); }

  // A copy without the first `count` positional arguments.
  Arguments after(Budget& budget, size_t count) const;

  List positional;
  Dict named;

 private:
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

}  // namespace sluice::jinja
