// What every protocol's request for text comes down to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/sampler.h"
#include "text/chat_codec.h"

namespace sluice::server {

inline constexpr int choice_limit = 64;  // prompts times answers to each
inline constexpr int alternative_limit = 20;
inline constexpr int stop_string_limit = 64;

// Continued as it is. Control tokens in a text are read, and the tokenizer's start token is added to it.
using RawPrompt = std::variant<std::string, std::vector<Token>>;

struct Completion {
  std::vector<RawPrompt> prompts;
  std::optional<Json> schema;
  bool echoes = false;  // the reply holds each prompt, scored if there are log-probabilities
};

struct Request {
  std::variant<Chat, Completion> input;
  int answers = 1;  // to each prompt
  SamplingWishes sampling;
  std::optional<int> max_tokens;
  std::vector<std::string> stop_strings;
  std::optional<int> alternatives;  // with a value, each token's log-probability and this many of the likeliest
  bool streams = false;
};

}  // namespace sluice::server
