// A GGUF holds only a name for its split patterns, in tokenizer.ggml.pre. This is what each name means.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace sluice {

// Also built into tokenizer.json's ByteLevel step.
inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Also built into tokenizer.json's Punctuation step, for which all of ASCII's symbols count.
inline constexpr std::string_view punctuation_pattern = R"([\p{P}$+<=>^`|~])";

// The words of tokenizer.json's BertPreTokenizer: white space goes, and each of those same symbols stands alone.
inline constexpr std::string_view bert_pattern = R"([^\s\p{P}$+<=>^`|~]+|\S)";

// The words of Metaspace, once its marks are folded into spaces.
inline constexpr std::string_view metaspace_pattern = " [^ ]*";

// Also what a tiktoken.model is cut with, since that file holds no pattern. Han stands apart from other letters.
inline constexpr std::string_view kimi_pattern =
    R"([\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct NamedSplit {
  std::vector<std::string_view> names;  // the most widely known first
  std::vector<std::string_view> patterns;
  bool ignore_merges = false;
  bool adds_start_token = false;  // where the file does not say
  bool may_lack_merges = false;   // as it comes from tiktoken, where ids are ranks
};

std::span<const NamedSplit> named_splits();

}  // namespace sluice
