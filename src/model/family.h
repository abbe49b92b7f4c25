// A family of models: its names in both containers, and a function from a checkpoint to blocks.
//
// Each file in families/ defines `std::vector<Family> families::NAME()`, where NAME is the file's, and the build finds
// it.
#pragma once

#include <string_view>
#include <vector>

#include "backend/operations.h"
#include "format/metadata.h"

namespace sluice {

class Loader;
struct Model;

// What a family assumes where config.json is silent, and how converters write it as GGUF.
struct Conventions {
  float norm_epsilon = 1e-6F;
  float rope_theta = 1e4F;
  int head_size = 0;  // 0 for the width over the heads
  // The share of a head that turns. With 0, all of it does, whatever config.json says.
  float rotary_share = 0;
  RotaryPairs pairs = RotaryPairs::halves;
  RotaryPairs gguf_pairs = RotaryPairs::halves;  // where the two differ, converters reorder query and key rows
  bool norms_add_one = false;                    // safetensors hold a norm's weight less 1
  std::string_view epsilon_key = "rms_norm_eps";
  // One more layer, after the last, may predict a further token. The family describes it as it does the others.
  bool has_prediction_head = false;
};

// GGUF's name for a tensor or a module, and transformers'. Both are without the layer's or the model's prefix.
struct TensorName {
  std::string_view gguf;
  std::string_view hugging_face;
};

struct Family {
  std::string_view model_type;    // transformers' name, without any "_text"
  std::string_view architecture;  // GGUF's; where several families share one, the first in its file takes the GGUFs
  void (*load)(Loader&, Model&) = nullptr;
  Conventions conventions;
  // Beyond or in place of the usual ones. One GGUF name may have several rows, which are tried in order.
  std::vector<TensorName> tensors;
  // Changes the settings before any is read: other spellings, and defaults that transformers or llama.cpp imply.
  void (*adapt)(Metadata& config, const Metadata& gguf) = nullptr;
};

// Whether some family runs it, by transformers' name.
bool is_chat_architecture(std::string_view model_type);

}  // namespace sluice
