// The GGUF keys for what a Hugging Face folder says about text: its tokenizer, chat templates and sampling defaults.
#pragma once

#include "format/checkpoint.h"

namespace sluice {

// `token_count` is the embedding's rows.
void write_text_keys(const Checkpoint& checkpoint, int token_count, Metadata& gguf);

}  // namespace sluice
