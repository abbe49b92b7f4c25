// Numbers read from text, and written to it, as Python does.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace sluice::jinja {

// int(text, base) and float(text), less the stripping of spaces. Base 0 reads a prefix such as 0x.
std::optional<Integer> parse_integer(std::string_view text, int base);
std::optional<double> parse_float(std::string_view text);

// The shortest digits that read back as the same number.
std::string float_repr(double number);

// To the nearest multiple of 10 ** -digits; a tie goes to the even one.
Value round_half_even(const Value& number, Integer digits);

}  // namespace sluice::jinja
