// Qwen3 and Qwen3-MoE: grouped attention with a norm on each head, then a dense MLP or routed experts.
#include <algorithm>

#include "model/families/families.h"

namespace sluice {
namespace {

Attention attention(Loader& load, const LayerLoader& layer) {
  if (load.settings().flag("use_sliding_window")) {
    load.settings().refuse("use_sliding_window switched on");
  }
  return {.norm = layer.norm("attn"),
          .heads = load.heads(),
          .matrices = layer.attention(),
          .query_key_norms = layer.query_key_norms(NormSpan::head),
          .rope = load.rope()};
}

bool has_experts(const Settings& settings, int layer) {
  const std::span<const int64_t> dense_layers = settings.raw().integers("mlp_only_layers");
  return std::ranges::count(dense_layers, layer) == 0 &&
         (layer + 1) % settings.count("decoder_sparse_step", INT32_MAX, 1) == 0;
}

}  // namespace

void load_qwen3(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(attention(load, layer));
    model.add(DenseMlp{.norm = layer.norm("ffn"), .matrices = layer.mlp()});
  }
  model.head = load.head();
}

void load_qwen3_moe(Loader& load, Model& model) {
  const Weighting weighting = load.settings().flag("norm_topk_prob") ? Weighting::renormalised : Weighting::as_scored;
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(attention(load, layer));
    if (has_experts(load.settings(), layer.index()) && !layer.stores_mlp()) {
      model.add(
          RoutedExperts{.norm = layer.norm("ffn"), .router = layer.router(weighting), .experts = layer.experts()});
    } else {
      model.add(DenseMlp{.norm = layer.norm("ffn"), .matrices = layer.mlp()});
    }
  }
  model.head = load.head();
}

}  // namespace sluice
