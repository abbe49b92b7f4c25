// The way back from a tokenizer's split patterns to the name that a GGUF gives them.
#pragma once

#include <optional>
#include <string_view>

#include "text/tokenizer/definition.h"

namespace sluice {

// For tokenizer.ggml.pre. Empty where no name stands for patterns that cut as these do.
std::optional<std::string_view> name_split(const TokenizerDefinition& definition);

}  // namespace sluice
