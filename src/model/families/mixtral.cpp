// Mixtral: grouped attention, within a window if it has one, then experts whose weights add up to 1.
#include "model/loader.h"

namespace sluice::families {
namespace {

void load_mixtral(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn_norm"),
                        .heads = layer.heads(),
                        .matrices = layer.attention(),
                        .rope = load.rope(),
                        .window = {.tokens = load.window(), .keeps_all = true}});
    model.add(RoutedExperts{
        .norm = layer.norm("ffn_norm"), .router = layer.router(Weighting::renormalised), .experts = layer.experts()});
  }
  model.head = load.head();
}

}  // namespace

std::vector<Family> mixtral() {
  return {{"mixtral",
           "llama",
           load_mixtral,
           {.norm_epsilon = 1e-5F, .rope_theta = 1e6F, .gguf_pairs = RotaryPairs::neighbours}}};
}

}  // namespace sluice::families
