// Byte counts: their arithmetic, and how users type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace sluice {

inline constexpr uint64_t kib = 1024;
inline constexpr uint64_t mib = 1024 * kib;
inline constexpr uint64_t gib = 1024 * mib;

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
constexpr T round_down(T value, std::type_identity_t<T> multiple) {
  return value / multiple * multiple;
}

// Reads "512M", "1.5G", "4GiB" or "4gb". Units are powers of 1024; a bare number is bytes.
uint64_t parse_size(std::string_view text);

// "512 B", "24 MiB", "1.5 GiB".
std::string format_size(uint64_t bytes);

}  // namespace sluice
