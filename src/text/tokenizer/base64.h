// The encoding in which tokenizers' text files hold raw bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

// Empty where it is not base64.
inline std::string decode_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char letter : text.substr(0, text.find('='))) {
    const size_t digit = digits.find(letter);
    if (digit == std::string_view::npos) {
      return {};
    }
    bits = bits << 6 | digit;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  return bytes;
}

}  // namespace sluice
