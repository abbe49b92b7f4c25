// Python's arithmetic operators, on numbers, strings and lists.
#pragma once

#include "text/jinja/value.h"

namespace sluice::jinja {

enum class Arithmetic { add, subtract, multiply, divide, floor_divide, modulo, power };

Value calculate(Budget& budget, Arithmetic operation, const Value& left, const Value& right);
// Unary minus, or unary plus.
Value with_sign(const Value& value, bool negate);

// Each fails where the integer would be too large to hold.
Integer checked_product(Integer left, Integer right);
Integer checked_sum(Integer left, Integer right);
Integer truncated(double number);

}  // namespace sluice::jinja
