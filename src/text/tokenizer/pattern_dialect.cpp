#include "text/tokenizer/pattern_dialect.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/diagnosis.h"

namespace sluice {
namespace {

// Unicode's White_Space. PCRE2's own \s also takes U+180E, which left that set in 2013.
constexpr std::string_view white_space = R"(\t-\r\x{85}\p{Z})";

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
    copy(1);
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
    copy(1);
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
