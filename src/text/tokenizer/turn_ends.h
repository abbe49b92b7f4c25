// Control tokens that end an answer in every model that has them, though its files often declare only one.
#pragma once

#include <array>
#include <string_view>

namespace sluice {

// "</s>" is not among them: it is HTML too, and a model that ends with it says so.
inline constexpr auto turn_ends = std::to_array<std::string_view>({
    "<|im_end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|EOT|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<end_of_turn>",
    "<｜end▁of▁sentence｜>",
    "[EOS]",
    "[EOT]",
    "[e~[",
    "<eos>",
    "<turn|>",
    // GLM and Gemma 4 end by opening the turn of the one who is to answer.
    "<|user|>",
    "<|observation|>",
    "<|tool_response>",
});

}  // namespace sluice
