// How likely a model finds a given text.
#pragma once

#include <span>
#include <vector>

#include "engine/engine.h"

namespace sluice {

// [i] is the log-probability of tokens[i + 1].
std::vector<float> score_tokens(Engine& engine, std::span<const int32_t> tokens);

}  // namespace sluice
