#include "format/tensor_names.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include <fmt/core.h>

namespace sluice {
namespace {

// Where a text model is: alone, inside a multimodal one, or saved with no prefix. Some trainers repeat a part of it.
constexpr auto model_prefixes = std::to_array<std::string_view>(
    {"model.", "backbone.", "model.language_model.", "language_model.model.", "language_model.", "",
     "model.language_model.language_model.", "model.language_model.language_model.language_model."});

// These save a stack of experts as [experts, inputs, outputs]. The shape cannot show it, as it may be square.
constexpr auto transposing_families = std::to_array<std::string_view>({"gpt_oss", "llama4", "llama4_text"});

constexpr std::string_view block = "blk.";

struct Role {
  std::string_view gguf;
  std::string_view hugging_face;
};

constexpr auto layer_roles = std::to_array<Role>({
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_inp", "block_sparse_moe.gate"},          // Mixtral as published
    {"ffn_gate_inp", "block_sparse_moe.router.layer"},  // Granite as published
    {"ffn_gate_inp", "block_sparse_moe.router"},        // Granite in transformers 5
});

constexpr auto encoder_prefixes = std::to_array<std::string_view>({"", "bert.", "roberta."});

constexpr auto encoder_roles = std::to_array<Role>({
    {"token_embd", "embeddings.word_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"position_embd", "embeddings.position_embeddings"},
    {"token_embd_norm", "embeddings.LayerNorm"},
    {"attn_q", "attention.self.query"},
    {"attn_k", "attention.self.key"},
    {"attn_v", "attention.self.value"},
    {"attn_output", "attention.output.dense"},
    {"attn_output_norm", "attention.output.LayerNorm"},
    {"ffn_up", "intermediate.dense"},
    {"ffn_down", "output.dense"},
    {"layer_output_norm", "output.LayerNorm"},
    // A cross-encoder's head: RoBERTa's, or else BERT's.
    {"cls", "classifier.dense"},
    {"cls.output", "classifier.out_proj"},
    {"cls", "pooler.dense"},
    {"cls.output", "classifier"},
});

// One way to save a layer's experts. A name with "{}" is one expert's, and any other a stack of them all. Where gate
// and up have the same name they are fused: each expert's gate rows, then its up rows.
using ExpertNames = std::array<std::string_view, 3>;  // indexed by ExpertPart

constexpr auto gguf_experts = std::to_array<ExpertNames>({
    {"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"},
    {"ffn_gate_up_exps.weight", "ffn_gate_up_exps.weight", "ffn_down_exps.weight"},
    {"ffn_gate.{}.weight", "ffn_up.{}.weight", "ffn_down.{}.weight"},
});

// Within the module that holds them.
constexpr auto hugging_face_experts = std::to_array<ExpertNames>({
    {"experts.{}.gate_proj.weight", "experts.{}.up_proj.weight", "experts.{}.down_proj.weight"},
    {"experts.{}.w1.weight", "experts.{}.w3.weight", "experts.{}.w2.weight"},
    {"experts.gate_up_proj", "experts.gate_up_proj", "experts.down_proj"},
    {"experts.gate_proj", "experts.up_proj", "experts.down_proj"},
    {"input_linear.weight", "input_linear.weight", "output_linear.weight"},
});

std::string find_model_prefix(const TensorTable& tensors) {
  for (const std::string_view prefix : model_prefixes) {
    const std::string embedding = fmt::format("{}embed_tokens.", prefix);
    const std::string layers = fmt::format("{}layers.", prefix);
    if (std::ranges::any_of(tensors.entries(), [&](const auto& entry) {
          return entry.first.starts_with(layers) || entry.first.starts_with(embedding);
        })) {
      return std::string(prefix);
    }
  }
  return std::string(model_prefixes.front());
}

// Each family has its own word for it, and Gemma 4 has none. Granite's experts are not called that.
std::string find_experts_parent(const TensorTable& tensors, std::string_view layers_prefix) {
  std::optional<std::string_view> least;  // so that the order of the table does not matter
  for (const auto& entry : tensors.entries()) {
    const std::string_view name = entry.first;
    const size_t experts = name.starts_with(layers_prefix) ? name.find(".experts.", layers_prefix.size()) : name.npos;
    if (experts != name.npos) {
      const size_t number_end = name.find('.', layers_prefix.size());
      const std::string_view parent = name.substr(number_end + 1, experts - number_end);
      least = std::min(parent, least.value_or(parent));
    }
  }
  return std::string(least.value_or("block_sparse_moe."));
}

std::optional<std::string_view> find_encoder_prefix(const TensorTable& tensors) {
  for (const std::string_view prefix : encoder_prefixes) {
    if (tensors.find(fmt::format("{}embeddings.word_embeddings.weight", prefix)) != nullptr) {
      return prefix;
    }
  }
  return std::nullopt;
}

TensorSlice::Rows rows_of(const ExpertNames& names, ExpertPart part, bool interleaved) {
  if (part == ExpertPart::down || names[0] != names[1]) {
    return TensorSlice::Rows::all;
  }
  if (interleaved) {
    return part == ExpertPart::gate ? TensorSlice::Rows::even : TensorSlice::Rows::odd;
  }
  return part == ExpertPart::gate ? TensorSlice::Rows::first_half : TensorSlice::Rows::second_half;
}

}  // namespace

TensorNames::TensorNames(const TensorTable& tensors, Container container, const Metadata& config)
    : tensors_(&tensors),
      container_(container),
      tied_embeddings_(config.flag("tie_word_embeddings").value_or(false)),
      encoder_prefix_(find_encoder_prefix(tensors)),
      model_prefix_(container == Container::gguf ? "" : find_model_prefix(tensors)),
      layers_prefix_(container == Container::gguf ? "blk." : model_prefix_ + "layers."),
      experts_parent_(container == Container::gguf ? "" : find_experts_parent(tensors, layers_prefix_)),
      transposes_stacks_(container != Container::gguf &&
                         std::ranges::count(transposing_families, config.text("model_type")) > 0),
      interleaves_gate_and_up_(container != Container::gguf && config.text("model_type") == "gpt_oss") {
  if (tensors.find("mtp.fc.weight") != nullptr) {
    prediction_prefix_ = fmt::format("{}{}.", layers_prefix_, config.integer("num_hidden_layers").value_or(0));
  }
}

std::optional<TensorSlice> TensorNames::matrix(std::string_view gguf_name) const {
  if (container_ == Container::gguf) {
    return find(std::string(gguf_name));
  }
  const std::string_view role = gguf_name.substr(0, gguf_name.rfind('.'));
  const std::string_view suffix = gguf_name.substr(role.size());  // ".weight" or ".bias"
  if (encoder_prefix_) {
    return find_in_encoder(role, suffix);
  }
  if (role == "token_embd") {
    std::optional<TensorSlice> embedding = find_any({"embed_tokens", "embeddings", "embedding", "embed"}, suffix);
    // Of two tied tensors, the safetensors package keeps the one whose name sorts first.
    return !embedding && tied_embeddings_ ? find_head(suffix) : embedding;
  }
  if (role == "output") {
    return find_head(suffix);
  }
  if (role == "output_norm") {
    return find_any({"norm", "norm_f", "embedding_norm"}, suffix);
  }
  return role.starts_with(block) ? find_in_layer(role.substr(block.size()), suffix) : std::nullopt;
}

std::optional<TensorSlice> TensorNames::expert(int layer, int index, ExpertPart part) const {
  using Table = std::span<const ExpertNames>;
  const std::string prefix = layers_prefix_ + std::to_string(layer) + '.' + experts_parent_;
  for (const ExpertNames& names : container_ == Container::gguf ? Table(gguf_experts) : Table(hugging_face_experts)) {
    std::string name = prefix + std::string(names[static_cast<size_t>(part)]);
    const size_t slot = name.find("{}");
    const bool stacked = slot == std::string::npos;
    if (!stacked) {
      name.replace(slot, 2, std::to_string(index));
    }
    std::optional<TensorSlice> slice = find(std::move(name));
    if (!slice) {
      continue;
    }
    if (stacked) {
      slice->matrix = index;
      slice->rows = rows_of(names, part, interleaves_gate_and_up_);
      // gpt-oss's MXFP4 has a dimension for its blocks, which run along rows as everyone else's do.
      slice->is_transposed = transposes_stacks_ && slice->tensor->rank != 4;
    }
    return !stacked || (index >= 0 && std::cmp_less(index, slice->tensor->matrices)) ? slice : std::nullopt;
  }
  return std::nullopt;
}

std::optional<TensorSlice> TensorNames::native(std::string_view name) const {
  return find(model_prefix_ + std::string(name));
}

std::optional<TensorSlice> TensorNames::find(std::string name) const {
  if (!prediction_prefix_.empty() && name.starts_with(prediction_prefix_)) {
    const std::string rest = name.substr(prediction_prefix_.size());
    const std::optional<TensorSlice> in_layer = find("mtp.layers.0." + rest);
    return in_layer ? in_layer : find("mtp." + rest);
  }
  const Tensor* tensor = tensors_->find(name);
  for (const char* suffix : {"_packed", "_blocks"}) {
    if (tensor == nullptr && container_ != Container::gguf) {
      tensor = tensors_->find(name + suffix);
    }
  }
  return tensor != nullptr ? std::optional(TensorSlice{std::move(name), tensor}) : std::nullopt;
}

std::optional<TensorSlice> TensorNames::find_any(std::initializer_list<std::string_view> modules,
                                                 std::string_view suffix) const {
  for (const std::string_view prefix : {std::string_view(model_prefix_), std::string_view()}) {
    for (const std::string_view module : modules) {
      if (auto slice = find(fmt::format("{}{}{}", prefix, module, suffix))) {
        return slice;
      }
    }
  }
  return std::nullopt;
}

std::optional<TensorSlice> TensorNames::find_head(std::string_view suffix) const {
  return find_any({"lm_head", "language_model.lm_head", "head"}, suffix);
}

std::optional<TensorSlice> TensorNames::find_in_layer(std::string_view layer_and_role, std::string_view suffix) const {
  const std::string_view layer = layer_and_role.substr(0, layer_and_role.find('.') + 1);  // "3."
  for (const Role& role : layer_roles) {
    if (role.gguf != layer_and_role.substr(layer.size())) {
      continue;
    }
    if (auto slice = find(fmt::format("{}{}{}{}", layers_prefix_, layer, role.hugging_face, suffix))) {
      return slice;
    }
  }
  return std::nullopt;
}

std::optional<TensorSlice> TensorNames::find_in_encoder(std::string_view role, std::string_view suffix) const {
  std::string prefix(*encoder_prefix_);
  if (role.starts_with(block)) {
    const size_t number_end = role.find('.', block.size());
    prefix += fmt::format("encoder.layer.{}.", role.substr(block.size(), number_end - block.size()));
    role.remove_prefix(number_end + 1);
  }
  // Norms that came from TensorFlow keep its names.
  const std::string_view old_suffix = suffix == ".weight" ? ".gamma" : ".beta";
  for (const auto& [gguf, hugging_face] : encoder_roles) {
    if (gguf != role) {
      continue;
    }
    for (const std::string_view ending : {suffix, old_suffix}) {
      const bool is_outside = hugging_face.starts_with("classifier");
      if (auto slice = find(fmt::format("{}{}{}", is_outside ? "" : prefix, hugging_face, ending))) {
        return slice;
      }
    }
  }
  return std::nullopt;
}

}  // namespace sluice
