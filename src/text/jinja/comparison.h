// Python's equality, order and membership.
#pragma once

#include "text/jinja/value.h"

namespace sluice::jinja {

enum class Comparison { equal, not_equal, less, less_or_equal, greater, greater_or_equal, in, not_in };

bool equal(Budget& budget, const Value& left, const Value& right);
bool compare(Budget& budget, Comparison comparison, const Value& left, const Value& right);

// The indices of `keys` in sorted order. Equal keys keep their order, even when `descending`.
std::vector<size_t> sorted_order(Budget& budget, const List& keys, bool descending);

}  // namespace sluice::jinja
