// Gemma 4's text model. Most layers attend within a window; the others have larger heads, and may take their keys as
// values. A dense network runs beside the experts, and every result is normed.
#include <algorithm>
#include <cmath>

#include "model/blocks/parallel_feed_forward.h"
#include "model/loader.h"

namespace sluice::families {
namespace {

constexpr std::string_view local_rope_prefix = "rope_parameters.sliding_attention.";

// What local layers share, or the others.
struct GemmaKind {
  int head_size = 0;
  Rope rope;
  int window = 0;
};

GemmaKind gemma_kind(Loader& load, bool is_local) {
  const Settings& settings = load.settings();
  const int size = is_local ? settings.width({"local_head_dim", "attention.key_length_swa"}, head_size_limit, 256)
                            : settings.width({"global_head_dim", "attention.key_length"}, head_size_limit, 512);
  settings.publish(is_local ? "attention.value_length_swa" : "attention.value_length", size);
  if (!is_local) {
    return {size, load.rope(size)};
  }
  settings.publish("rope.dimension_count_swa", size);
  settings.publish("rope.freq_base_swa", double{settings.factor("rope_parameters.sliding_attention.rope_theta", 1e4F)});
  return {size, load.rope(size, local_rope_prefix),
          settings.count({"sliding_window", "attention.sliding_window"}, INT32_MAX, 512)};
}

Attention gemma_attention(const LayerLoader& layer, const GemmaKind& kind) {
  const Settings& settings = layer.load().settings();
  const bool shares =
      layer.is_gguf() ? !layer.has("attn_v.weight") : kind.window == 0 && settings.flag("attention_k_eq_v");
  const bool has_own_count = kind.window == 0 && settings.has("num_global_key_value_heads");
  Heads heads{.query = settings.count({"num_attention_heads", "attention.head_count"}, head_limit),
              .size = kind.head_size};
  heads.key_value = settings.count_of_layer(has_own_count ? "num_global_key_value_heads" : "num_key_value_heads",
                                            layer.index(), heads.query);
  return {.norm = layer.norm("attn_norm"),
          .heads = heads,
          .matrices = layer.attention(heads, OutputGate::none, shares ? Values::from_key : Values::own),
          .query_key_norms = {layer.norm("attn_q_norm", heads.size), layer.norm("attn_k_norm", heads.size)},
          .rope = kind.rope,
          .window = {kind.window},
          .score_scale = 1,
          .value_norm = layer.plain_norm(heads.size),
          .output_norm = layer.norm("post_attention_norm")};
}

ParallelFeedForward gemma_feed_forward(const LayerLoader& layer) {
  ParallelFeedForward block{.dense = {layer.norm("ffn_norm"), layer.mlp(), gelu_activation},
                            .output_norm = layer.norm("post_ffw_norm")};
  if (layer.has("layer_output_scale.weight")) {
    block.scale = layer.values(layer.floats("layer_output_scale.weight", {1})).front();
  }
  if (!layer.load().settings().flag("enable_moe_block", layer.has("ffn_gate_inp.weight"))) {
    return block;
  }
  const int width = layer.load().width();
  const auto over_root_width = [](std::span<const float> from, std::span<float> to) {
    std::ranges::transform(from, to.begin(), [root = std::sqrt(to.size())](float value) { return value / root; });
  };
  block.experts_input_norm = layer.norm("pre_ffw_norm_2");
  block.dense_norm = layer.norm("post_ffw_norm_1");
  block.sparse_norm = layer.norm("post_ffw_norm_2");
  const Weight router_scale = layer.floats("ffn_gate_inp.scale", {width});
  block.sparse = {.norm = {layer.derive(layer.source_of(router_scale).reworked(1, width, over_root_width)),
                           block.dense_norm.epsilon},
                  .router = layer.router(Weighting::renormalised),
                  .experts = layer.experts(),
                  .activation = gelu_activation};
  block.sparse->router.expert_scales = layer.floats("ffn_down_exps.scale", {block.sparse->experts.count});
  return block;
}

void load_gemma4(Loader& load, Model& model) {
  const Settings& settings = load.settings();
  if (settings.amount({"hidden_size_per_layer_input", "embedding_length_per_layer_input"}, width_limit) > 0 ||
      settings.amount({"num_kv_shared_layers", "attention.shared_kv_layers"}, layer_limit) > 0) {
    settings.refuse("embeddings for each layer or shared attention memory, as Gemma 4's E2B and E4B have");
  }
  if (settings.raw().text("use_bidirectional_attention") == "all") {
    settings.refuse("attention in both directions");
  }
  if (const auto activation = settings.raw().text("hidden_activation");
      activation && activation != "gelu_pytorch_tanh") {
    settings.refuse("an activation other than gelu_pytorch_tanh");
  }
  const GemmaKind local = gemma_kind(load, true);
  const GemmaKind global = gemma_kind(load, false);
  const std::span<const int64_t> listed = settings.gguf().integers("attention.sliding_window_pattern");
  std::vector<int64_t> pattern;
  std::vector<int64_t> key_value_heads;
  model.embedding = load.embedding(std::sqrt(static_cast<float>(load.width())));
  for (const LayerLoader& layer : load.layers()) {
    const int index = layer.index();
    const bool is_local = index < std::ssize(listed) ? listed[index] != 0 : layer.is_stated_local((index + 1) % 6 != 0);
    const Attention attention = gemma_attention(layer, is_local ? local : global);
    model.add(attention);
    model.add(gemma_feed_forward(layer));
    pattern.push_back(is_local ? 1 : 0);
    key_value_heads.push_back(attention.heads.key_value);
  }
  settings.publish("attention.sliding_window_pattern", pattern);
  settings.publish("attention.head_count_kv", key_value_heads);
  model.head = load.head();
  model.head.cap = settings.factor({"final_logit_softcapping", "final_logit_softcapping"}, 0);
}

void adapt_gemma4(Metadata& config, const Metadata& gguf) {
  if (!gguf.values().empty()) {
    return config.set("rope_parameters.sliding_attention.rope_theta", gguf.number("rope.freq_base_swa").value_or(1e4));
  }
  constexpr std::string_view full = "rope_parameters.full_attention.";
  const Metadata given = config;
  for (const auto& [key, value] : given.values()) {
    if (key.starts_with(full)) {
      config.set(std::string(usual_rope_prefix) + key.substr(full.size()), value);
    } else if (key.starts_with("per_layer_config.")) {  // where transformers saves what the published files call global
      config.set(key.ends_with("head_dim") ? "global_head_dim"
                 : key.ends_with("heads")  ? "num_global_key_value_heads"
                                           : key,
                 value);
    } else if (key == "head_dim" || key == "top_k_experts") {
      config.set(key == "head_dim" ? "local_head_dim" : "num_experts_per_tok", value);
    }
  }
  config.set("tie_word_embeddings", given.flag("tie_word_embeddings").value_or(true));
}

}  // namespace

std::vector<Family> gemma4() {
  return {{"gemma4",
           "gemma4",
           load_gemma4,
           {},
           {{"ffn_norm", "pre_feedforward_layernorm"},
            {"post_ffw_norm", "post_feedforward_layernorm"},
            {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
            {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
            {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
            {"layer_output_scale.weight", "layer_scalar"},
            {"ffn_gate_inp.weight", "router.proj.weight"},
            {"ffn_gate_inp.scale", "router.scale"},
            {"ffn_down_exps.scale", "router.per_expert_scale"}},
           adapt_gemma4}};
}

}  // namespace sluice::families
