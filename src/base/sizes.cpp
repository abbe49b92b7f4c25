#include "base/sizes.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>

#include "base/error.h"

namespace sluice {
namespace {

// The power of two that a unit stands for.
std::optional<int> unit_exponent(std::string_view typed) {
  std::string unit;
  for (const char letter : typed) {
    if (letter != ' ') {
      unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  if (unit.empty() || unit == "b") {
    return 0;
  }
  const size_t rank = std::string_view("kmgt").find(unit[0]);
  const std::string tail = unit.substr(1);
  if (rank == std::string_view::npos || !(tail.empty() || tail == "b" || tail == "i" || tail == "ib")) {
    return std::nullopt;
  }
  return 10 * (static_cast<int>(rank) + 1);
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  const char* end = text.data() + text.size();
  double number = 0;
  const auto [unit, status] = std::from_chars(std::to_address(text.begin()), end, number, std::chars_format::fixed);
  const std::optional<int> exponent = unit_exponent({unit, end});
  const double bytes = std::ldexp(number, exponent.value_or(0));
  if (status != std::errc() || !exponent || !(bytes >= 1 && bytes < 0x1p62)) {
    fail<UsageError>("'{}' is not a size. Write a positive number and a unit, such as 512M or 1.5G.", text);
  }
  return static_cast<uint64_t>(bytes);
}

std::string format_size(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  while (value >= 1023.5) {
    value /= 1024;
    ++unit;
  }
  return fmt::format(value < 100 ? fmt::runtime("{:.3g} {}") : fmt::runtime("{:.0f} {}"), value, units[unit]);
}

}  // namespace sluice
