// Readers of the fields that all protocols spell alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/field.h"
#include "server/request.h"

namespace sluice::server {

inline constexpr size_t stop_string_limit_bytes = 1024;
inline constexpr size_t logit_bias_limit = 1024;  // tokens

// temperature, top_p, top_k, min_p, seed, the three penalties and logit_bias.
SamplingWishes read_sampling(const Field& body, int vocabulary);

// One string or a list. Empty ones are dropped.
std::vector<std::string> read_stop_strings(const Field& stop);

// A limit on an answer's tokens. However large, it is accepted, and later clamped to the room left.
std::optional<int> read_max_tokens(const Field& limit, int least = 1);

// "none" switches reasoning off, and any other level on.
void read_reasoning_effort(const Field& effort, Chat& chat);

// The body's chat_template_kwargs. Its `enable_thinking` (or `thinking`) switches reasoning, and overrules what `chat`
// says so far.
void read_template_variables(const Field& body, Chat& chat);

}  // namespace sluice::server
