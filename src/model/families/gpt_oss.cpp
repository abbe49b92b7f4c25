// gpt-oss: attention with sinks, within a window in every other layer, then experts with biases and a clamped
// activation.
#include "model/loader.h"

namespace sluice::families {
namespace {

// Safetensors interleave the biases of gate and up.
Conversion every_other(int first, int hidden) {
  return {.stored_columns = 2 * hidden, .rework = [first](std::span<const float> from, std::span<float> to) {
            for (size_t i = 0; i < to.size(); ++i) {
              to[i] = from[2 * i + first];
            }
          }};
}

Activation clamped_activation(const Loader& load) {
  constexpr Activation usual{.linear = 1.702F, .limit = 7, .up_offset = 1};
  Activation own = usual;
  own.linear = load.settings().factor("swiglu_alpha", usual.linear);
  own.limit = load.settings().factor("swiglu_limit", usual.limit);
  if (own.linear != usual.linear || own.limit != usual.limit) {
    load.keep_out_of_gguf("a swiglu_alpha or swiglu_limit");
  }
  return own;
}

RoutedExperts biased_experts(const LayerLoader& layer) {
  const ExpertLayer experts = layer.experts();
  const int hidden = experts.up.rows;
  return {.norm = layer.norm("post_attention_norm"),
          .router = layer.router(Weighting::renormalised),
          .experts = experts,
          .biases = {layer.floats("ffn_gate_exps.bias", {experts.count, hidden}, every_other(0, hidden)),
                     layer.floats("ffn_up_exps.bias", {experts.count, hidden}, every_other(1, hidden)),
                     layer.floats("ffn_down_exps.bias", {experts.count, experts.down.rows})},
          .activation = clamped_activation(layer.load())};
}

void load_gpt_oss(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn_norm"),
                        .heads = layer.heads(),
                        .matrices = layer.attention(),
                        .rope = load.rope(),
                        .window = {layer.is_local(2) ? load.window() : 0},
                        .sinks = layer.floats("attn_sinks.weight", {layer.heads().query})});
    model.add(biased_experts(layer));
  }
  model.head = load.head();
}

// GGUF has no key for it, but the model was trained with the ends of YaRN's ramp unrounded.
void adapt_gpt_oss(Metadata& config, const Metadata& gguf) {
  if (!gguf.values().empty()) {
    config.set("rope_parameters.truncate", false);
  }
}

}  // namespace

std::vector<Family> gpt_oss() {
  return {{"gpt_oss",
           "gpt-oss",
           load_gpt_oss,
           {.norm_epsilon = 1e-5F, .rope_theta = 1.5e5F, .head_size = 64},
           {{"attn_sinks.weight", "self_attn.sinks"},
            {"ffn_gate_inp", "mlp.router"},
            {"ffn_gate_exps.bias", "mlp.experts.gate_up_proj_bias"},
            {"ffn_up_exps.bias", "mlp.experts.gate_up_proj_bias"},
            {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"}},
           adapt_gpt_oss}};
}

}  // namespace sluice::families
