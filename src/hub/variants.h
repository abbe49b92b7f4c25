// Which of a repository's files make up a model, and which model a tag means. It looks at names alone.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/listing.h"

namespace sluice::hub {

inline constexpr std::string_view onnx_tag = "ONNX";

// One model of a repository: its safetensors form, its ONNX form, or one GGUF with all its parts.
struct Variant {
  std::string tag;  // empty for safetensors; a GGUF's quantisation, or its path where that does not tell it apart
  Listing files;    // a GGUF's parts in order; for safetensors, all but the shards, which the index names
  bool lacks_parts = false;

  bool is_onnx() const { return tag == onnx_tag; }
  bool is_gguf() const { return !tag.empty() && !is_onnx(); }
};

inline constexpr std::string_view default_tag = "Q4_K_M";
inline constexpr std::string_view shard_index_name = "model.safetensors.index.json";

// The one file among these that the tokenizer would be read from, or null.
const RepositoryFile* find_tokenizer(const Listing& files);

// The configuration and tokenizer files among these, and those that say how an encoder pools.
Listing files_without_weights(const Listing& files);

// The float32 export, and after it the files that hold its weights. Empty where there is none, or no telling which.
Listing onnx_files(const Listing& files);

// The safetensors form comes first, and the ONNX form last. Vision projectors and importance matrices are no models.
std::vector<Variant> find_variants(const Listing& files);

// Null if the tag, in any letter case, means none or several. No tag means safetensors, or else Q4_K_M.
const Variant* match_variant(const std::vector<Variant>& variants, std::string_view tag);

// As match_variant, but no tag also means a repository's only model, ONNX aside.
const Variant* match_variant_or_only(const std::vector<Variant>& variants, std::string_view tag);

// "Q4_K_M, Q8_0".
std::string describe_tags(const std::vector<Variant>& variants);

}  // namespace sluice::hub
