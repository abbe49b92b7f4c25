// Nemotron-H: each layer is one block, which is Mamba-2, attention without positions, an MLP or routed experts.
// Feed-forward networks have no gate, and the routed ones may work in a narrower space than the residual's.
#include <algorithm>
#include <array>

#include "model/recurrent_loader.h"

namespace sluice::families {
namespace {

constexpr ScanKeys nemotron_keys{.heads = "mamba_num_heads",
                                 .groups = "n_groups",
                                 .key_size = "ssm_state_size",
                                 .value_size = "mamba_head_dim",
                                 .taps = "conv_kernel"};

RoutedExperts nemotron_mixture(const LayerLoader& layer) {
  const Settings& settings = layer.load().settings();
  const Key latent_key{"moe_latent_size", "moe_latent_size"};
  const int latent = settings.has(latent_key) ? settings.width(latent_key, layer.load().width()) : 0;
  const int shared =
      settings.width({"moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length"}, width_limit);
  RoutedExperts block{.norm = layer.norm("attn_norm"),
                      .router = layer.biased_router(),
                      .experts = layer.experts(Gated::no, latent),
                      .shared = layer.shared_expert(shared, Gated::no)};
  if (latent > 0) {
    block.latent = {layer.linear("ffn_latent_down", latent, layer.load().width()),
                    layer.linear("ffn_latent_up", layer.load().width(), latent)};
  }
  return block;
}

void load_nemotron_h(Loader& load, Model& model) {
  const Settings& settings = load.settings();
  if (settings.raw().text("mlp_hidden_act").value_or("relu2") != "relu2" ||
      settings.raw().text("mamba_hidden_act").value_or("silu") != "silu") {
    settings.refuse("a mlp_hidden_act other than relu2, or a mamba_hidden_act other than silu");
  }
  model.embedding = load.embedding();
  const std::vector<LayerLoader> layers = load.layers();
  std::vector<int64_t> hidden_widths(layers.size());
  for (const LayerLoader& layer : layers) {
    if (is_attention(layer, {"linear_attention", "mamba", "mlp", "moe"})) {
      model.add(Attention{.norm = layer.norm("attn_norm"), .heads = layer.heads(), .matrices = layer.attention()});
    } else if (layer.type() == "mlp" || layer.stores_mlp()) {
      const DenseMlp mlp{.norm = layer.norm("attn_norm"), .matrices = layer.mlp(0, Gated::no)};
      hidden_widths[layer.index()] = mlp.matrices.width;
      model.add(mlp);
    } else if (layer.type() == "moe") {
      const RoutedExperts mixture = nemotron_mixture(layer);
      hidden_widths[layer.index()] = mixture.experts.up.rows;
      model.add(mixture);
    } else {
      model.add(mamba2(layer, nemotron_keys, settings.flag("use_conv_bias", true)));
    }
  }
  model.head = load.head();
  publish_attention_layers(layers);
  settings.publish("feed_forward_length", std::move(hidden_widths));
  model.gguf_architecture = model.experts.empty() ? "nemotron_h" : "nemotron_h_moe";
}

// Published configs have a letter for each layer, transformers writes a list, and GGUF gives each layer its widths.
std::vector<std::string> nemotron_layer_types(const Metadata& config, const Metadata& gguf) {
  const std::span<const std::string> listed =
      config.texts(config.contains("layers_block_type") ? "layers_block_type" : "layer_types");
  std::vector<std::string> types(listed.begin(), listed.end());
  const std::string_view pattern = types.empty() ? config.text("hybrid_override_pattern").value_or("") : "";
  // One too many is enough to be refused.
  for (const char letter : pattern.substr(0, layer_limit + 1)) {
    constexpr auto names = std::to_array<std::string_view>({"mamba", "attention", "mlp", "moe"});
    const size_t known = std::string_view("M*-E").find(letter);
    types.emplace_back(known < names.size() ? names[known] : std::string_view(&letter, 1));
  }
  const std::span<const int64_t> widths = gguf.integers("feed_forward_length");
  for (size_t layer = 0; layer < std::min(types.size(), widths.size()); ++layer) {
    if (widths[layer] > 0) {
      types[layer] = config.contains("num_experts") ? "moe" : "mlp";
    }
  }
  return types;
}

void adapt_nemotron_h(Metadata& config, const Metadata& gguf) {
  list_layer_types(config, gguf, "mamba");
  if (std::vector<std::string> types = nemotron_layer_types(config, gguf); !types.empty()) {
    config.set("num_hidden_layers", gguf.integer("block_count").value_or(std::ssize(types)));
    config.set("layer_types", std::move(types));
  }
}

}  // namespace

std::vector<Family> nemotron_h() {
  return {{.model_type = "nemotron_h",
           .architecture = "nemotron_h_moe",
           .load = load_nemotron_h,
           .conventions = {.norm_epsilon = 1e-5F, .head_size = 128, .epsilon_key = "layer_norm_epsilon"},
           .tensors = {{"attn_norm", "norm"},
                       {"attn_q", "mixer.q_proj"},
                       {"attn_k", "mixer.k_proj"},
                       {"attn_v", "mixer.v_proj"},
                       {"attn_output", "mixer.o_proj"},
                       {"ssm_in", "mixer.in_proj"},
                       {"ssm_conv1d", "mixer.conv1d"},
                       {"ssm_dt.bias", "mixer.dt_bias"},
                       {"ssm_a", "mixer.A_log"},
                       {"ssm_d", "mixer.D"},
                       {"ssm_norm", "mixer.norm"},
                       {"ssm_out", "mixer.out_proj"},
                       {"ffn_up", "mixer.up_proj"},
                       {"ffn_down", "mixer.down_proj"},
                       {"ffn_gate_inp", "mixer.gate"},
                       {"exp_probs_b.bias", "mixer.gate.e_score_correction_bias"},
                       {"ffn_up_shexp", "mixer.shared_experts.up_proj"},
                       {"ffn_down_shexp", "mixer.shared_experts.down_proj"},
                       {"ffn_latent_down", "mixer.fc1_latent_proj"},
                       {"ffn_latent_up", "mixer.fc2_latent_proj"}},
           .adapt = adapt_nemotron_h}};
}

}  // namespace sluice::families
