#include "text/jinja/methods.h"

#include <algorithm>

#include "text/jinja/comparison.h"
#include "text/jinja/function.h"

namespace sluice::jinja {
namespace {

using Method = Value (*)(Budget& budget, const Value& self, const Arguments& arguments);

Value copy(Budget& /*budget*/, const Value& self, const Arguments& arguments) {
  arguments.require_none();
  return self;
}

template <List::Kind Part>
Value dict_view(Budget& /*budget*/, const Value& self, const Arguments& arguments) {
  arguments.require_none();
  return self.dict()->view(Part);
}

Value dict_get(Budget& /*budget*/, const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  const Value* found = self.dict()->find(key);
  return found != nullptr ? *found : fallback;
}

Value list_count(Budget& budget, const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.only("value");
  budget.spend(self.list()->size());
  return Integer{std::ranges::count_if(*self.list(), [&](const Value& item) { return equal(budget, item, wanted); })};
}

Value list_index(Budget& budget, const Value& self, const Arguments& arguments) {
  const List& list = *self.list();
  const auto [wanted, start, stop] = arguments.bind({{"value"}, {"start", 0}, {"stop", list.size()}});
  const auto position = [&](Integer index) {
    return static_cast<size_t>(std::clamp<Integer>(index < 0 ? index + list.size() : index, 0, list.size()));
  };
  for (size_t at = position(start.require_integer()); at < position(stop.require_integer()); ++at) {
    budget.spend();
    if (equal(budget, list[at], wanted)) {
      return at;
    }
  }
  fail<Fault>("index does not find its value in the list");
}

struct NamedMethod {
  std::string_view name;
  Method method = nullptr;  // null for one that would change its value
};

constexpr NamedMethod dict_methods[] = {
    {"get", dict_get},
    {"items", dict_view<List::Kind::items>},
    {"keys", dict_view<List::Kind::keys>},
    {"values", dict_view<List::Kind::values>},
    {"copy", copy},
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
};
constexpr NamedMethod tuple_methods[] = {{"count", list_count}, {"index", list_index}};
constexpr NamedMethod list_methods[] = {
    {"count", list_count},
    {"index", list_index},
    {"copy", copy},
    {"append"},
    {"clear"},
    {"extend"},
    {"insert"},
    {"pop"},
    {"remove"},
    {"reverse"},
    {"sort"},
};

std::span<const NamedMethod> methods_of(const Value& self) {
  if (self.dict() != nullptr) {
    return dict_methods;
  }
  if (self.list() == nullptr || self.list()->is_view()) {
    return {};
  }
  return self.list()->kind() == List::Kind::list ? std::span<const NamedMethod>(list_methods) : tuple_methods;
}

}  // namespace

Value bind_method(Budget& budget, const Value& self, std::string_view name) {
  if (const StringMethod method = self.is<String>() ? find_string_method(name) : nullptr) {
    return make_function(budget, [&budget, method, text = *self.string()](const Arguments& arguments) {
      return method(budget, text, arguments);
    });
  }
  const std::span<const NamedMethod> methods = methods_of(self);
  const auto entry = std::ranges::find(methods, name, &NamedMethod::name);
  if (entry == methods.end()) {
    return {};
  }
  if (entry->method == nullptr) {
    return Undefined{.name = entry->name, .forbidden = true};
  }
  const auto body = [&budget, method = entry->method, self](const Arguments& arguments) {
    return method(budget, self, arguments);
  };
  return make_function(budget, body, self.depth());
}

}  // namespace sluice::jinja
