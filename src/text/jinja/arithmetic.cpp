#include "text/jinja/arithmetic.h"

#include <array>
#include <cmath>

#include "text/jinja/formatting.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

// Two bits short of the type's own range, so that a sum or a negation can be made first and checked after.
constexpr int integer_bits = 126;
constexpr Integer integer_bound = Integer{1} << integer_bits;

[[noreturn]] void overflow() { fail<LimitExceeded>("an integer passes the limit of {} bits", integer_bits); }

Integer checked(Integer number) {
  if (number >= integer_bound || number <= -integer_bound) {
    overflow();
  }
  return number;
}

Integer power(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    result = exponent % 2 == 1 ? checked_product(result, base) : result;
    base = exponent > 1 ? checked_product(base, base) : base;
  }
  return result;
}

// Python rounds a quotient down, so a remainder has the sign of the divisor.
std::pair<double, double> floor_division(double left, double right) {
  double remainder = std::fmod(left, right);
  double quotient = (left - remainder) / right;
  if (remainder != 0 && (remainder < 0) != (right < 0)) {
    remainder += right;
    quotient -= 1;
  }
  return {quotient != 0 ? std::round(quotient) : std::copysign(0.0, left / right),
          remainder != 0 ? remainder : std::copysign(0.0, right)};
}

double on_floats(Arithmetic operation, double left, double right) {
  switch (operation) {
    case Arithmetic::add:
      return left + right;
    case Arithmetic::subtract:
      return left - right;
    case Arithmetic::multiply:
      return left * right;
    case Arithmetic::divide:
      return left / right;
    case Arithmetic::floor_divide:
      return floor_division(left, right).first;
    case Arithmetic::modulo:
      return floor_division(left, right).second;
    case Arithmetic::power:
      break;
  }
  const double result = std::pow(left, right);
  if (!std::isfinite(result) && std::isfinite(left) && std::isfinite(right)) {
    fail<Fault>("{} ** {} is not a finite real number", left, right);
  }
  return result;
}

Value on_integers(Arithmetic operation, Integer left, Integer right) {
  const auto rounds_down = [&] { return left % right != 0 && (left < 0) != (right < 0); };
  switch (operation) {
    case Arithmetic::add:
      return checked_sum(left, right);
    case Arithmetic::subtract:
      return checked_sum(left, -right);
    case Arithmetic::multiply:
      return checked_product(left, right);
    case Arithmetic::floor_divide:
      return left / right - (rounds_down() ? 1 : 0);
    case Arithmetic::modulo:
      return left % right + (rounds_down() ? right : 0);
    case Arithmetic::power:
    case Arithmetic::divide:
      break;
  }
  if (operation == Arithmetic::power && right >= 0) {
    return power(left, right);
  }
  return on_floats(operation, static_cast<double>(left), static_cast<double>(right));
}

bool is_list_or_tuple(const Value& value) {
  return value.list() != nullptr && value.list()->kind() <= List::Kind::tuple;
}

void extend(List& list, const List& more) {
  for (const Value& item : more) {
    list.push(item);
  }
}

std::optional<Value> concatenated(Budget& budget, const Value& left, const Value& right) {
  if (left.is<String>() && right.is<String>()) {
    if (left.string()->markup() || right.string()->markup()) {
      return escape_html(budget, *left.string()).followed_by(budget, escape_html(budget, *right.string())).as_markup();
    }
    return left.string()->followed_by(budget, *right.string());
  }
  if (!is_list_or_tuple(left) || right.list() == nullptr || left.list()->kind() != right.list()->kind()) {
    return std::nullopt;
  }
  List result(budget, left.list()->kind());
  extend(result, *left.list());
  extend(result, *right.list());
  return result;
}

std::optional<Value> repeated(Budget& budget, const Value& value, Integer times) {
  if (const String* text = value.string()) {
    return repeat(budget, *text, times);
  }
  if (!is_list_or_tuple(value)) {
    return std::nullopt;
  }
  List result(budget, value.list()->kind());
  for (Integer done = 0; done < times && !value.list()->empty(); ++done) {
    extend(result, *value.list());
  }
  return result;
}

std::optional<Value> on_sequences(Budget& budget, Arithmetic operation, const Value& left, const Value& right) {
  if (operation == Arithmetic::add) {
    return concatenated(budget, left, right);
  }
  if (operation == Arithmetic::multiply && (left.integer() || right.integer())) {
    return left.integer() ? repeated(budget, right, *left.integer()) : repeated(budget, left, *right.integer());
  }
  if (operation == Arithmetic::modulo && left.is<String>()) {
    return format_with_percent(budget, *left.string(), right);
  }
  return std::nullopt;
}

}  // namespace

Value calculate(Budget& budget, Arithmetic operation, const Value& left, const Value& right) {
  if (left.number() && right.number()) {
    if (operation >= Arithmetic::divide && operation <= Arithmetic::modulo && !right.truthy()) {
      fail<Fault>("division by zero");
    }
    if (left.integer() && right.integer()) {
      return on_integers(operation, *left.integer(), *right.integer());
    }
    return on_floats(operation, *left.number(), *right.number());
  }
  if (std::optional<Value> result = on_sequences(budget, operation, left, right)) {
    return *std::move(result);
  }
  left.require_defined();
  right.require_defined();
  static constexpr std::array signs = {"+", "-", "*", "/", "//", "%", "**"};
  fail<Fault>("{} does not apply to the types {} and {}", signs[static_cast<size_t>(operation)], left.type_name(),
              right.type_name());
}

Value with_sign(const Value& value, bool negate) {
  if (value.is<double>()) {
    return negate ? -*value.number() : *value.number();
  }
  return negate ? -value.require_integer() : value.require_integer();
}

Integer checked_product(Integer left, Integer right) {
  Integer product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    overflow();
  }
  return checked(product);
}

Integer checked_sum(Integer left, Integer right) { return checked(left + right); }

Integer truncated(double number) {
  if (!(std::abs(number) < static_cast<double>(integer_bound))) {
    overflow();
  }
  return static_cast<Integer>(number);
}

}  // namespace sluice::jinja
