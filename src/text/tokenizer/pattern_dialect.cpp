#include "text/tokenizer/pattern_dialect.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "format/diagnosis.h"

namespace sluice {
namespace {

// Unicode's White_Space. PCRE2's own \s also takes U+180E, which left that set in 2013.
constexpr std::string_view white_space = R"(\t-\r\x{85}\p{Z})";

// The script alone, without the punctuation that it shares, as its bare name meant before 10.40.
constexpr std::string_view han_script = PCRE2_MINOR >= 40 ? R"(\p{sc:Han})" : R"(\p{Han})";

// Each major category, and then the second letters of its parts.
constexpr std::string_view general_categories[] = {"Lultmo", "Mnce", "Ndlo", "Pcdseifo", "Smcko", "Zslp", "Ccfson"};

// Of the "\p{L}" or "\p{Lu}" that starts `text`; 0 for anything else.
size_t category_bytes(std::string_view text) {
  for (const std::string_view letters : general_categories) {
    if (text.size() >= 6 && text.starts_with(R"(\p{)") && text[3] == letters[0]) {
      return text[4] == '}' ? 5 : letters.find(text[4], 1) < letters.size() && text[5] == '}' ? 6 : 0;
    }
  }
  return 0;
}

// The members of a class that has the general categories which `members` does not name.
std::string other_categories(std::string_view members) {
  const auto names = [&](std::string_view part) { return members.find(part) != std::string_view::npos; };
  std::string others;
  for (const std::string_view letters : general_categories) {
    const std::string major = fmt::format("\\p{{{}", letters[0]);
    if (!names(major)) {
      others += major + '}';
      continue;
    }
    for (const char letter : letters.substr(1)) {
      const std::string minor = major + letter + '}';
      others += names(minor) || names(major + '}') ? "" : minor;
    }
  }
  return others;
}

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

bool is_punctuation(char letter) { return is_one_of(letter, R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)"); }

class Translation {
 public:
  Translation(std::string_view pattern, std::string_view source) : rest_(pattern), source_(source) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\') {
        escape();
      } else if (in_class_) {
        class_member();
      } else {
        operator_or_letter();
      }
    }
    return out_;
  }

 private:
  void escape() {
    const char letter = rest_.size() > 1 ? rest_[1] : '\0';
    if (letter == 's') {
      replace(2, in_class_ ? std::string(white_space) : fmt::format("[{}]", white_space));
    } else if (letter == 'S' && !in_class_) {
      replace(2, fmt::format("[^{}]", white_space));
    } else if (letter == 'u') {
      replace(6, fmt::format("\\x{{{}}}", rest_.substr(2, 4)));
    } else if (constexpr std::string_view script = R"(\p{Han})"; rest_.starts_with(script)) {
      replace(script.size(), han_script);
    } else if (is_one_of(letter, "pPx") && rest_.substr(2).starts_with('{')) {
      const size_t bytes = std::min(rest_.find('}'), rest_.size() - 1) + 1;
      // Only general categories, such as \p{Lu}: a script's name takes in its shared punctuation in PCRE2 alone.
      if (letter != 'x' && bytes > std::string_view(R"(\p{Lu})").size()) {
        refuse(bytes);
      }
      copy(bytes);
    } else if (is_one_of(letter, "SdDfnrtx") || is_punctuation(letter)) {
      copy(2);
    } else {
      refuse(2);
    }
  }

  void class_member() {
    if (rest_.starts_with('[') || rest_.starts_with("&&")) {
      refuse(2);  // nested and intersected classes
    }
    in_class_ = rest_[0] != ']';
    if (!in_class_ && std::exchange(in_difference_, false)) {
      rest_.starts_with("]]") ? replace(2, "]") : refuse(2);
      return;
    }
    copy(1);
  }

  // PCRE2 has no "[A&&[^B]]". Where A is general categories, it is the class of all but the other categories and B.
  // A look-ahead would do for any A, but takes stack at each character of a run.
  bool open_difference() {
    size_t end = 1;
    while (const size_t bytes = category_bytes(rest_.substr(end))) {
      end += bytes;
    }
    constexpr std::string_view minus = "&&[^";
    if (end == 1 || !rest_.substr(end).starts_with(minus)) {
      return false;
    }
    replace(end + minus.size(), "[^" + other_categories(rest_.substr(1, end - 1)));
    in_difference_ = true;
    return true;
  }

  void operator_or_letter() {
    constexpr std::array groups{"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    const bool known_group = std::ranges::any_of(groups, [&](const char* group) { return rest_.starts_with(group); });
    // In Oniguruma, "{1,3}+" repeats the interval where PCRE2 makes it possessive, and "{,3}" is an interval.
    if ((rest_.starts_with("(?") && !known_group) || rest_.starts_with("(*") || rest_.starts_with("}+") ||
        rest_.starts_with("{,") || rest_.starts_with("[]") || rest_.starts_with("[^]")) {
      refuse(3);
    }
    in_class_ = rest_[0] == '[';
    if (!in_class_ || !open_difference()) {
      copy(1);
    }
  }

  void replace(size_t bytes, std::string_view with) {
    out_ += with;
    rest_.remove_prefix(std::min(bytes, rest_.size()));
  }

  void copy(size_t bytes) { replace(bytes, rest_.substr(0, bytes)); }

  [[noreturn]] void refuse(size_t bytes) const {
    fail("{} has a split pattern with \"{}\", which Sluice does not support. Try a GGUF of this model.", source_,
         printable(rest_.substr(0, bytes)));
  }

  std::string_view rest_;
  std::string_view source_;
  std::string out_;
  bool in_class_ = false;
  bool in_difference_ = false;  // so two brackets end the class
};

}  // namespace

std::string translate_to_pcre2(std::string_view pattern, std::string_view source) {
  std::string translated = Translation(pattern, source).run();
  // DeepSeek's step for trailing space would scan a run of spaces again from each of its bytes.
  if (pattern == R"(\s+$)") {
    translated += fmt::format("|[{}]+(*SKIP)(*FAIL)", white_space);
  }
  return translated;
}

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (is_punctuation(letter)) {
      pattern += '\\';
    }
    pattern += letter;
  }
  return pattern;
}

}  // namespace sluice
