// GLM-4.5 to 4.7: grouped attention that turns half of each head, then DeepSeek-V3's feed-forward block.
#include "model/loader.h"

namespace sluice::families {
namespace {

void load_glm4_moe(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    const bool is_normed = load.settings().flag("use_qk_norm", layer.has("attn_q_norm.weight"));
    model.add(Attention{.norm = layer.norm("attn_norm"),
                        .heads = layer.heads(),
                        .matrices = layer.attention(),
                        .query_key_norms = is_normed ? layer.query_key_norms(NormSpan::head) : QueryKeyNorms{},
                        .rope = load.rope()});
    model.add(layer.deepseek_feed_forward(layer.norm("post_attention_norm")));
  }
  model.head = load.head();
}

}  // namespace

std::vector<Family> glm4_moe() {
  return {{"glm4_moe",
           "glm4moe",
           load_glm4_moe,
           {.norm_epsilon = 1e-5F, .rotary_share = 0.5F, .has_prediction_head = true}}};
}

}  // namespace sluice::families
