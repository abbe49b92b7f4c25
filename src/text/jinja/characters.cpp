#include "text/jinja/characters.h"

#include <utf8proc.h>

#include <array>
#include <span>

namespace sluice::jinja {
namespace {

bool continues(char byte) { return (byte & 0xC0) == 0x80; }

utf8proc_category_t category(char32_t character) { return utf8proc_category(static_cast<int32_t>(character)); }

const uint8_t* bytes_at(std::string_view text, size_t at) { return reinterpret_cast<const uint8_t*>(text.data()) + at; }

// Marks and apostrophes, which do not end a word when its case is changed.
bool is_case_ignorable(char32_t character) {
  const utf8proc_category_t kind = category(character);
  return kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_ME || kind == UTF8PROC_CATEGORY_CF ||
         kind == UTF8PROC_CATEGORY_LM || kind == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:·‘’").find(character) != std::u32string_view::npos;
}

bool ends_word(std::string_view text, size_t at) {
  size_t before = at;
  while (before > 0 && is_case_ignorable(character_at(text, previous_character(text, before)))) {
    before = previous_character(text, before);
  }
  size_t after = next_character(text, at);
  while (after < text.size() && is_case_ignorable(character_at(text, after))) {
    after = next_character(text, after);
  }
  return before > 0 && is_cased(character_at(text, previous_character(text, before))) &&
         (after == text.size() || !is_cased(character_at(text, after)));
}

// utf8proc maps one character to one. Those that grow in upper case are those that grow when their case is folded.
std::string raised(int32_t character, Case wanted) {
  std::array<int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(character, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || category(character) == UTF8PROC_CATEGORY_LU) {
    return to_utf8(wanted == Case::title ? utf8proc_totitle(character) : utf8proc_toupper(character));
  }
  if (wanted == Case::title && category(utf8proc_totitle(character)) == UTF8PROC_CATEGORY_LT) {
    return to_utf8(utf8proc_totitle(character));
  }
  std::string result;
  bool past_first_letter = false;
  for (const int32_t part : std::span(folded).first(count)) {
    if (wanted == Case::title && past_first_letter) {
      result += to_utf8(part == U'ι' ? U'\u0345' : part);  // folding made a full iota of a subscript one
    } else {
      result += to_utf8(utf8proc_toupper(part));
    }
    past_first_letter = past_first_letter || is_cased(part);
  }
  return result;
}

}  // namespace

size_t next_character(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && continues(text[at]));
  return at;
}

size_t previous_character(std::string_view text, size_t at) {
  do {
    --at;
  } while (at > 0 && continues(text[at]));
  return at;
}

char32_t character_at(std::string_view text, size_t at) {
  int32_t character = 0;
  const auto size = static_cast<utf8proc_ssize_t>(next_character(text, at) - at);
  return utf8proc_iterate(bytes_at(text, at), size, &character) == size ? character : U'\uFFFD';
}

std::string to_utf8(char32_t character) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(character), bytes.data())};
}

size_t valid_utf8_prefix(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    int32_t character = 0;
    const auto size = utf8proc_iterate(bytes_at(text, at), static_cast<utf8proc_ssize_t>(text.size() - at), &character);
    if (size < 0) {
      break;
    }
    at += size;
  }
  return at;
}

bool is_space(char32_t character) {
  return character == '\t' || character == 0x1F || is_line_break(character) ||
         category(character) == UTF8PROC_CATEGORY_ZS;
}

bool is_line_break(char32_t character) {
  return (character >= '\n' && character <= '\r') || (character >= 0x1C && character <= 0x1E) || character == 0x85 ||
         character == 0x2028 || character == 0x2029;
}

bool is_printable(char32_t character) {
  const utf8proc_category_t kind = category(character);
  return character == ' ' || (kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t character) {
  const utf8proc_category_t kind = category(character);
  return kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_LO;
}

bool is_decimal(char32_t character) { return category(character) == UTF8PROC_CATEGORY_ND; }

bool is_alphanumeric(char32_t character) {
  const utf8proc_category_t kind = category(character);
  return is_letter(character) || (kind >= UTF8PROC_CATEGORY_ND && kind <= UTF8PROC_CATEGORY_NO);
}

bool is_lower(char32_t character) {
  return category(character) == UTF8PROC_CATEGORY_LL || utf8proc_islower(static_cast<int32_t>(character)) != 0;
}

bool is_upper(char32_t character) {
  return category(character) == UTF8PROC_CATEGORY_LU || utf8proc_isupper(static_cast<int32_t>(character)) != 0;
}

bool is_cased(char32_t character) {
  return is_lower(character) || is_upper(character) || category(character) == UTF8PROC_CATEGORY_LT;
}

std::string recased(std::string_view text, size_t at, Case wanted) {
  const char32_t character = character_at(text, at);
  if (!is_cased(character)) {
    return std::string(text.substr(at, next_character(text, at) - at));
  }
  if (wanted != Case::lower) {
    return raised(static_cast<int32_t>(character), wanted);
  }
  if (character == U'İ') {
    return "i\u0307";
  }
  return to_utf8(character == U'Σ' && ends_word(text, at) ? U'ς' : utf8proc_tolower(static_cast<int32_t>(character)));
}

}  // namespace sluice::jinja
