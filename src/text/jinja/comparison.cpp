#include "text/jinja/comparison.h"

#include <algorithm>
#include <compare>
#include <numeric>

#include "text/jinja/iteration.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

bool contains(Budget& budget, const Value& container, const Value& wanted) {
  if (const String* text = container.string()) {
    return find(budget, text->view(), wanted.require_string().view()) != std::string_view::npos;
  }
  if (const Dict* dict = container.dict()) {
    return dict->find(wanted) != nullptr;
  }
  const Cursor next = iterate(budget, container);
  while (const std::optional<Value> item = next()) {
    if (equal(budget, *item, wanted)) {
      return true;
    }
  }
  return false;
}

std::partial_ordering order_numbers(const Value& left, const Value& right) {
  if (left.integer() && right.integer()) {
    return *left.integer() <=> *right.integer();
  }
  // A double would round a large integer, which Python compares exactly.
  const auto widened = [](const Value& value) {
    return value.integer() ? static_cast<long double>(*value.integer()) : *value.number();
  };
  return widened(left) <=> widened(right);
}

bool equal_lists(Budget& budget, const Value& left, const Value& right) {
  const List& first = *left.list();
  const List& second = *right.list();
  if (first.kind() != second.kind() || first.size() != second.size() || first.kind() == List::Kind::values) {
    return false;
  }
  for (size_t index = 0; index < first.size(); ++index) {
    budget.spend();
    if (first.is_view() ? !contains(budget, right, first[index]) : !equal(budget, first[index], second[index])) {
      return false;
    }
  }
  return true;
}

bool equal_dicts(Budget& budget, const Dict& left, const Dict& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const Dict::Entry& entry) {
           budget.spend();
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(budget, entry.second, *other);
         });
}

std::partial_ordering order(Budget& budget, const Value& left, const Value& right) {
  budget.spend();
  if (left.number() && right.number()) {
    return order_numbers(left, right);
  }
  if (left.is<String>() && right.is<String>()) {
    budget.spend_on_bytes(std::min(left.string()->size(), right.string()->size()));
    return left.string()->view() <=> right.string()->view();
  }
  const List* first = left.list();
  const List* second = right.list();
  if (first == nullptr || second == nullptr || first->kind() != second->kind() || first->kind() > List::Kind::tuple) {
    left.require_defined();
    right.require_defined();
    fail<Fault>("the types {} and {} have no order", left.type_name(), right.type_name());
  }
  for (size_t index = 0; index < std::min(first->size(), second->size()); ++index) {
    budget.spend();
    if (!equal(budget, (*first)[index], (*second)[index])) {
      return order(budget, (*first)[index], (*second)[index]);
    }
  }
  return first->size() <=> second->size();
}

}  // namespace

bool equal(Budget& budget, const Value& left, const Value& right) {
  if (const String* first = left.string()) {
    const String* second = right.string();
    if (second == nullptr || first->size() != second->size()) {
      return false;
    }
    budget.spend(first->size() / 32);
    return first->view() == second->view();
  }
  if (left.number() && right.number()) {
    return std::is_eq(order_numbers(left, right));
  }
  if (left.list() != nullptr && right.list() != nullptr) {
    return left.list() == right.list() || equal_lists(budget, left, right);
  }
  if (left.dict() != nullptr && right.dict() != nullptr) {
    return left.dict() == right.dict() || equal_dicts(budget, *left.dict(), *right.dict());
  }
  if (left.object() != nullptr) {
    return left.object() == right.object();
  }
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

bool compare(Budget& budget, Comparison comparison, const Value& left, const Value& right) {
  switch (comparison) {
    case Comparison::equal:
      return equal(budget, left, right);
    case Comparison::not_equal:
      return !equal(budget, left, right);
    case Comparison::less:
      return std::is_lt(order(budget, left, right));
    case Comparison::less_or_equal:
      return std::is_lteq(order(budget, left, right));
    case Comparison::greater:
      return std::is_gt(order(budget, left, right));
    case Comparison::greater_or_equal:
      return std::is_gteq(order(budget, left, right));
    case Comparison::in:
      return contains(budget, right, left);
    case Comparison::not_in:
      break;
  }
  return !contains(budget, right, left);
}

std::vector<size_t> sorted_order(Budget& budget, const List& keys, bool descending) {
  std::vector<size_t> indices(keys.size());
  std::iota(indices.begin(), indices.end(), 0);
  const Comparison before = descending ? Comparison::greater : Comparison::less;
  std::ranges::stable_sort(indices,
                           [&](size_t left, size_t right) { return compare(budget, before, keys[left], keys[right]); });
  return indices;
}

}  // namespace sluice::jinja
