// Granite MoE: Mixtral's layers, with fixed multipliers on the embedding, the scores, each block's output and the
// logits.
#include "model/families/families.h"

namespace sluice {

void load_granite_moe(Loader& load, Model& model) {
  const Settings& settings = load.settings();
  const float score_scale = settings.factor("attention_multiplier", load.is_gguf() ? 0 : 1);
  const float residual_scale = settings.factor("residual_multiplier", 1);
  model.embedding = load.embedding(settings.factor("embedding_multiplier", 1));
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn"),
                        .heads = load.heads(),
                        .matrices = layer.attention(),
                        .rope = load.rope(),
                        .score_scale = score_scale,
                        .residual_scale = residual_scale});
    model.add(RoutedExperts{.norm = layer.norm("ffn"),
                            .router = layer.router(Weighting::renormalised),
                            .experts = layer.experts(),
                            .residual_scale = residual_scale});
  }
  model.head = load.head(1 / settings.factor("logits_scaling", 1));
}

}  // namespace sluice
