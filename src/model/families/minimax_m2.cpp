// MiniMax-M2: attention with norms over whole projections and a partial rotation, then sigmoid-routed experts.
#include "model/loader.h"

namespace sluice::families {
namespace {

void load_minimax_m2(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn_norm"),
                        .heads = layer.heads(),
                        .matrices = layer.attention(),
                        .query_key_norms = layer.query_key_norms(NormSpan::projection),
                        .rope = load.rope()});
    model.add(
        RoutedExperts{.norm = layer.norm("ffn_norm"), .router = layer.biased_router(), .experts = layer.experts()});
  }
  model.head = load.head();
}

// The family has no setting for it.
void adapt_minimax_m2(Metadata& config, const Metadata& /*gguf*/) { config.set("norm_topk_prob", true); }

}  // namespace

std::vector<Family> minimax_m2() {
  return {{"minimax_m2",
           "minimax-m2",
           load_minimax_m2,
           {.rope_theta = 5e6F, .head_size = 128, .rotary_share = 1},
           {{"exp_probs_b.bias", "block_sparse_moe.e_score_correction_bias"},
            {"exp_probs_b.bias", "mlp.e_score_correction_bias"}},
           adapt_minimax_m2}};
}

}  // namespace sluice::families
