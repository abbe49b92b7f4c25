// A tokenizer as GGUF's keys: the inverse of read_gguf.cpp, for the tokenizers of models that generate text.
#pragma once

#include "format/metadata.h"
#include "text/tokenizer/definition.h"

namespace sluice {

// Sets the keys under "tokenizer.ggml.". llama.cpp wants one token for each row of the embedding, so the list is padded
// or cut to `token_count`. Fails where GGUF has no way to describe the tokenizer.
void write_gguf_tokenizer(const TokenizerDefinition& definition, int token_count, Metadata& gguf);

}  // namespace sluice
