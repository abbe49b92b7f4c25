// Tokenizers' patterns are written for Oniguruma, and run here on PCRE2. This bridges the two.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// Fails on a construct that PCRE2 would accept but read differently. `source` names the file in that error.
std::string translate_to_pcre2(std::string_view pattern, std::string_view source);

// A pattern that matches `text` and nothing else.
std::string literal_pattern(std::string_view text);

}  // namespace sluice
