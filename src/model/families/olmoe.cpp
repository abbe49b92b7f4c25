// OLMoE: attention with norms over whole projections and an optional clamp, then experts with their softmax weights.
#include "model/families/families.h"

namespace sluice {

void load_olmoe(Loader& load, Model& model) {
  const Settings& settings = load.settings();
  const Weighting weighting = settings.flag("norm_topk_prob") ? Weighting::renormalised : Weighting::as_scored;
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn"),
                        .heads = load.heads(),
                        .matrices = layer.attention(),
                        .query_key_norms = layer.query_key_norms(NormSpan::projection),
                        .rope = load.rope(),
                        .clamp = settings.factor("clip_qkv", 0)});
    model.add(RoutedExperts{.norm = layer.norm("ffn"), .router = layer.router(weighting), .experts = layer.experts()});
  }
  model.head = load.head();
}

}  // namespace sluice
