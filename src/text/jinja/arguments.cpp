#include "text/jinja/arguments.h"

#include <algorithm>

namespace sluice::jinja {

Arguments Arguments::after(Budget& budget, size_t count) const {
  Arguments rest(budget);
  for (size_t index = count; index < positional.size(); ++index) {
    rest.positional.push(positional[index]);
  }
  for (const auto& [name, value] : named) {
    rest.named.set(name, value);
  }
  return rest;
}

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail<Fault>("a call has {} arguments where at most {} are taken", positional.size(), parameters.size());
  }
  const auto name_of = [](const Dict::Entry& entry) { return entry.first.require_string().view(); };
  const auto open = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named) {
    if (std::ranges::find(open, name_of(entry), &Parameter::name) == open.end()) {
      fail<Fault>("the argument '{:.80}' is unknown, or given twice", name_of(entry));
    }
  }
  std::ranges::copy(positional, values.begin());
  for (size_t index = positional.size(); index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    const auto given = std::ranges::find(named, parameter.name, name_of);
    if (given == named.end() && !parameter.fallback) {
      fail<Fault>("the argument '{}' is missing", parameter.name);
    }
    values[index] = given != named.end() ? given->second : *parameter.fallback;
  }
}

}  // namespace sluice::jinja
