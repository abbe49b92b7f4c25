// Walking over bytes that are meant to be UTF-8, but may not be.
#pragma once

#include <cstddef>
#include <string_view>

namespace sluice::utf8 {

enum class Form { valid, invalid, unfinished };

// A character or, failing that, the longest start of one (at least a byte): what Unicode replaces with one U+FFFD.
struct Sequence {
  Form form;
  size_t bytes;
};

// `text` is not empty.
constexpr Sequence first_sequence(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return {Form::valid, 1};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {Form::invalid, 1};
  }
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < bytes; ++i) {
    if (i == text.size()) {
      return {Form::unfinished, i};
    }
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < lowest || byte > highest) {
      return {Form::invalid, i};
    }
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Form::valid, bytes};
}

// How many of the first bytes are valid.
constexpr size_t valid_prefix_bytes(std::string_view text) {
  size_t bytes = 0;
  while (bytes < text.size()) {
    const Sequence next = first_sequence(text.substr(bytes));
    if (next.form != Form::valid) {
      break;
    }
    bytes += next.bytes;
  }
  return bytes;
}

constexpr bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// `character` is one valid sequence.
constexpr char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  char32_t value = character.size() == 1 ? lead : lead & (0x7F >> character.size());
  for (const char byte : character.substr(1)) {
    value = value << 6 | (byte & 0x3F);
  }
  return value;
}

}  // namespace sluice::utf8
