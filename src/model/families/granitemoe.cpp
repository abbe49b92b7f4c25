// Granite MoE: Mixtral's layers, with fixed multipliers on the embedding, the scores, each block's output and the
// logits.
#include "model/loader.h"

namespace sluice::families {
namespace {

void load_granite_moe(Loader& load, Model& model) {
  const Settings& settings = load.settings();
  const float score_scale = settings.factor({"attention_multiplier", "attention.scale"}, load.is_gguf() ? 0 : 1);
  const float residual_scale = settings.factor({"residual_multiplier", "residual_scale"}, 1);
  if (settings.raw().integer("shared_intermediate_size").value_or(0) != 0) {
    settings.refuse("a shared expert");
  }
  model.embedding = load.embedding(settings.factor({"embedding_multiplier", "embedding_scale"}, 1));
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn_norm"),
                        .heads = layer.heads(),
                        .matrices = layer.attention(),
                        .rope = load.rope(),
                        .score_scale = score_scale,
                        .residual_scale = residual_scale});
    model.add(RoutedExperts{.norm = layer.norm("ffn_norm"),
                            .router = layer.router(Weighting::renormalised),
                            .experts = layer.experts(),
                            .residual_scale = residual_scale});
  }
  model.head = load.head(1 / settings.factor({"logits_scaling", "logit_scale"}, 1));
}

}  // namespace

std::vector<Family> granitemoe() {
  return {{"granitemoe", "granitemoe", load_granite_moe, {.gguf_pairs = RotaryPairs::neighbours}}};
}

}  // namespace sluice::families
