// Characters as Python sees them, in text that is kept as UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sluice::jinja {

inline constexpr size_t absent = std::string_view::npos;

inline bool among(char letter, std::string_view letters) { return letters.find(letter) != absent; }

// A character is a byte and the continuation bytes after it, so that invalid UTF-8 passes through unharmed.
size_t next_character(std::string_view text, size_t at);
size_t previous_character(std::string_view text, size_t at);
// U+FFFD where the bytes are invalid.
char32_t character_at(std::string_view text, size_t at);
std::string to_utf8(char32_t character);
// The offset of the first invalid byte, or the text's size.
size_t valid_utf8_prefix(std::string_view text);

bool is_space(char32_t character);
bool is_line_break(char32_t character);
bool is_printable(char32_t character);
bool is_letter(char32_t character);
bool is_decimal(char32_t character);
bool is_alphanumeric(char32_t character);
bool is_lower(char32_t character);
bool is_upper(char32_t character);
bool is_cased(char32_t character);

enum class Case { lower, upper, title };

// The character at `at` in another case. It may become several, as ß does, or depend on its neighbours, as Σ does.
std::string recased(std::string_view text, size_t at, Case wanted);

}  // namespace sluice::jinja
