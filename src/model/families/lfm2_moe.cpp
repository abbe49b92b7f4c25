// LFM2-MoE: short convolutions with attention in a few layers, then dense MLPs at first and sigmoid-routed experts.
#include "model/recurrent_loader.h"

namespace sluice::families {
namespace {

ShortConvolution short_convolution(const LayerLoader& layer) {
  const Settings& settings = layer.load().settings();
  const int width = layer.load().width();
  const int taps = settings.count({"conv_L_cache", "shortconv.l_cache"}, tap_limit, 3);
  const bool biased = settings.flag("conv_bias") || layer.has("shortconv.conv.bias");
  return {.norm = layer.norm("attn_norm"),
          .input = layer.linear("shortconv.in_proj", 3 * width, width, biased),
          .filter = {layer.floats("shortconv.conv.weight", {width, taps}),
                     biased ? layer.floats("shortconv.conv.bias", {width}) : Weight{}},
          .output = layer.linear("shortconv.out_proj", width, width, biased)};
}

void load_lfm2_moe(Loader& load, Model& model) {
  model.embedding = load.embedding();
  const std::vector<LayerLoader> layers = load.layers();
  for (const LayerLoader& layer : layers) {
    if (is_attention(layer, {"conv"})) {
      model.add(Attention{.norm = layer.norm("attn_norm"),
                          .heads = layer.heads(),
                          .matrices = layer.attention(),
                          .query_key_norms = layer.query_key_norms(NormSpan::head),
                          .rope = load.rope()});
    } else {
      model.add(short_convolution(layer));
    }
    model.add(layer.deepseek_feed_forward(layer.norm("ffn_norm")));
  }
  model.head = load.head(1, "token_embd_norm");
  publish_attention_layers(layers);
}

void adapt_lfm2_moe(Metadata& config, const Metadata& gguf) {
  list_layer_types(config, gguf, "conv");
  config.set("n_shared_experts", int64_t{0});
  config.set("norm_topk_prob", config.flag("norm_topk_prob").value_or(true));
  config.set("tie_word_embeddings",
             config.flag("tie_embedding").value_or(config.flag("tie_word_embeddings").value_or(true)));
  if (gguf.values().empty()) {
    config.set("first_k_dense_replace", config.integer("num_dense_layers").value_or(2));
  }
}

}  // namespace

std::vector<Family> lfm2_moe() {
  return {{.model_type = "lfm2_moe",
           .architecture = "lfm2moe",
           .load = load_lfm2_moe,
           .conventions = {.norm_epsilon = 1e-5F, .rope_theta = 1e6F, .epsilon_key = "norm_eps"},
           .tensors = {{"token_embd_norm", "embedding_norm"},
                       {"attn_norm", "operator_norm"},
                       {"attn_output", "self_attn.out_proj"},
                       {"attn_q_norm", "self_attn.q_layernorm"},
                       {"attn_k_norm", "self_attn.k_layernorm"},
                       {"shortconv.in_proj", "conv.in_proj"},
                       {"shortconv.conv", "conv.conv"},
                       {"shortconv.out_proj", "conv.out_proj"},
                       {"ffn_norm", "ffn_norm"},
                       {"ffn_gate", "feed_forward.w1"},
                       {"ffn_up", "feed_forward.w3"},
                       {"ffn_down", "feed_forward.w2"},
                       {"ffn_gate_inp", "feed_forward.gate"},
                       {"exp_probs_b.bias", "feed_forward.expert_bias"}},
           .adapt = adapt_lfm2_moe}};
}

}  // namespace sluice::families
