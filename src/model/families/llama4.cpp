// Llama 4's text model. Three layers in four rotate and attend within a chunk; the fourth does neither. A token has one
// routed expert, whose input its score scales, and a shared one.
#include <algorithm>

#include "base/error.h"
#include "model/loader.h"

namespace sluice::families {
namespace {

constexpr int llama4_period = 4;
constexpr int llama4_chunk = 8192;  // tokens
// GGUF has no key for the norms of queries and keys. They are absent from the model with this many experts.
constexpr int maverick_experts = 128;

Attention llama4_attention(const LayerLoader& layer) {
  Loader& load = layer.load();
  const Settings& settings = load.settings();
  const std::span<const int64_t> listed = settings.raw().integers("no_rope_layers");  // 1 where a layer rotates
  const int period = settings.count("no_rope_layer_interval", layer_limit, llama4_period);
  const bool rotates =
      layer.index() < std::ssize(listed) ? listed[layer.index()] != 0 : (layer.index() + 1) % period != 0;
  const bool usually_normed = settings.raw().integer("num_experts") != maverick_experts;
  const bool is_normed = settings.flag("use_qk_norm", usually_normed || !layer.is_gguf());
  if (is_normed != usually_normed || rotates != layer.is_local(llama4_period)) {
    load.keep_out_of_gguf("attention settings");
  }

  Attention attention{.norm = layer.norm("attn_norm"), .heads = layer.heads(), .matrices = layer.attention()};
  if (layer.is_stated_local(rotates)) {
    attention.window = {settings.count({"attention_chunk_size", "attention.sliding_window"}, INT32_MAX, llama4_chunk),
                        true};
  }
  if (rotates) {
    attention.rope = load.rope();
    // transformers norms after it rotates, which comes to the same: a rotation keeps a head's length.
    const RmsNorm norm = is_normed ? layer.plain_norm(attention.heads.size) : RmsNorm{};
    attention.query_key_norms = {norm, norm};
  } else if (settings.flag("attn_temperature_tuning", true)) {
    attention.growth = {settings.count({"floor_scale", "attention.temperature_length"}, INT32_MAX, llama4_chunk),
                        settings.factor({"attn_scale", "attention.temperature_scale"}, 0.1F)};
  }
  return attention;
}

Block llama4_feed_forward(const LayerLoader& layer) {
  const Settings& settings = layer.load().settings();
  const int step = settings.count({"interleave_moe_layer_step", "interleave_moe_layer_step"}, layer_limit, 1);
  const bool is_sparse = settings.has("moe_layers")
                             ? std::ranges::count(settings.raw().integers("moe_layers"), layer.index()) > 0
                             : (layer.index() + 1) % step == 0;
  if (!is_sparse) {
    return DenseMlp{.norm = layer.norm("ffn_norm"), .matrices = layer.mlp()};
  }
  const Router router = layer.router(Weighting::as_scored, Score::sigmoid);
  if (router.chosen != 1) {
    settings.refuse("more than one routed expert for each token of a Llama 4");
  }
  const ExpertLayer experts = layer.experts();
  return RoutedExperts{.norm = layer.norm("ffn_norm"),
                       .router = router,
                       .experts = experts,
                       .shared = layer.shared_expert(experts.up.rows),
                       .weighs_input = true};
}

void load_llama4(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(llama4_attention(layer));
    model.add(llama4_feed_forward(layer));
  }
  model.head = load.head();
}

void adapt_llama4(Metadata& config, const Metadata& gguf) {
  if (gguf.values().empty()) {
    config.set("moe_intermediate_size", config.integer("intermediate_size").value_or(8192));
    config.set("intermediate_size", config.integer("intermediate_size_mlp").value_or(16384));
  }
  // The first configs switch this on with a number.
  if (const auto* number = std::get_if<int64_t>(config.find("attn_temperature_tuning"))) {
    config.set("attn_temperature_tuning", *number != 0);
  }
}

}  // namespace

std::vector<Family> llama4() {
  return {{"llama4",
           "llama4",
           load_llama4,
           {.norm_epsilon = 1e-5F,
            .rope_theta = 5e5F,
            .head_size = 128,
            .pairs = RotaryPairs::neighbours,
            .gguf_pairs = RotaryPairs::neighbours},
           {{"ffn_gate_inp", "feed_forward.router"},
            {"ffn_gate", "feed_forward.gate_proj"},
            {"ffn_up", "feed_forward.up_proj"},
            {"ffn_down", "feed_forward.down_proj"},
            {"ffn_gate_shexp", "feed_forward.shared_expert.gate_proj"},
            {"ffn_up_shexp", "feed_forward.shared_expert.up_proj"},
            {"ffn_down_shexp", "feed_forward.shared_expert.down_proj"}},
           adapt_llama4}};
}

}  // namespace sluice::families
