#include "text/jinja/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "text/jinja/arithmetic.h"

namespace sluice::jinja {
namespace {

constexpr int largest_base = 36;

// largest_base for what is a digit in no base.
int digit_value(char letter) {
  const char lower = static_cast<char>(letter | 0x20);
  if (letter >= '0' && letter <= '9') {
    return letter - '0';
  }
  return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : largest_base;
}

// Empty where an underscore stands anywhere but between two digits.
std::string without_underscores(std::string_view text, int base) {
  std::string digits;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '_') {
      digits += text[at];
    } else if (at == 0 || at + 1 == text.size() || digit_value(text[at - 1]) >= base ||
               digit_value(text[at + 1]) >= base) {
      return {};
    }
  }
  return digits;
}

int take_sign(std::string_view& text) {
  const int sign = text.starts_with('-') ? -1 : 1;
  text.remove_prefix(text.starts_with('-') || text.starts_with('+') ? 1 : 0);
  return sign;
}

int base_of_prefix(std::string_view text) {
  const int letter = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

Integer round_integer(Integer number, Integer places) {
  constexpr int most_places = 37;
  if (places > most_places) {
    return 0;
  }
  Integer unit = 1;
  for (; places > 0; --places) {
    unit *= 10;
  }
  const Integer size = number < 0 ? -number : number;
  const Integer twice_rest = 2 * (size % unit);
  const bool up = twice_rest > unit || (twice_rest == unit && size / unit % 2 == 1);
  return checked_product(size / unit + (up ? 1 : 0), number < 0 ? -unit : unit);
}

}  // namespace

std::optional<Integer> parse_integer(std::string_view text, int base) {
  const int sign = take_sign(text);
  if (const int named = base_of_prefix(text); named != 0 && (base == 0 || base == named)) {
    text.remove_prefix(text[2] == '_' ? 3 : 2);
    base = named;
  }
  base = base == 0 ? 10 : base;
  const std::string digits = without_underscores(text, base);
  const auto is_digit = [base](char letter) { return digit_value(letter) < base; };
  if (base < 2 || base > largest_base || digits.empty() || !std::ranges::all_of(digits, is_digit)) {
    return std::nullopt;
  }
  Integer number = 0;
  for (const char digit : digits) {
    number = checked_sum(checked_product(number, base), digit_value(digit));
  }
  return sign * number;
}

std::optional<double> parse_float(std::string_view text) {
  const int sign = take_sign(text);
  const std::string digits = without_underscores(text, 10);
  double number = 0;
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (digits.empty() || digits[0] == '-' || digits.back() == ')' || end != digits.data() + digits.size()) {
    return std::nullopt;
  }
  if (status == std::errc::result_out_of_range) {
    number = digits.find('-') != std::string::npos ? 0 : INFINITY;
  }
  return sign * number;
}

std::string float_repr(double number) {
  if (std::isnan(number)) {
    return "nan";
  }
  // fmt turns to exponents where Python does, but leaves ".0" off a whole number.
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Value round_half_even(const Value& number, Integer digits) {
  if (!number.is<double>()) {
    return round_integer(number.require_integer(), -digits);
  }
  constexpr int most_digits = 308;
  const double real = *number.number();
  if (!std::isfinite(real) || digits > most_digits) {
    return real;
  }
  if (digits >= 0) {
    // Through decimal text, which is exact where scaling by a power of ten is not.
    return *parse_float(fmt::format("{:.{}f}", real, static_cast<int>(digits)));
  }
  const double unit = std::pow(10.0, static_cast<double>(std::min<Integer>(-digits, most_digits)));
  return std::nearbyint(real / unit) * unit;
}

}  // namespace sluice::jinja
