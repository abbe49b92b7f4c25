// How a byte-level vocabulary spells each byte.
#pragma once

#include <string>

namespace sluice::testing {

inline std::string byte_level_spelling(int byte) {
  const int code = byte <= 0x20                   ? 0x100 + byte
                   : byte >= 0x7F && byte <= 0xA0 ? 0xA2 + byte
                   : byte == 0xAD                 ? 0x143
                                                  : byte;
  return code < 0x80 ? std::string(1, code) : std::string{char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))};
}

}  // namespace sluice::testing
