// Mixtral: grouped attention, within a window if it has one, then experts whose weights add up to 1.
#include "model/families/families.h"

namespace sluice {

void load_mixtral(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{.norm = layer.norm("attn"),
                        .heads = load.heads(),
                        .matrices = layer.attention(),
                        .rope = load.rope(),
                        .window = load.window()});
    model.add(RoutedExperts{
        .norm = layer.norm("ffn"), .router = layer.router(Weighting::renormalised), .experts = layer.experts()});
  }
  model.head = load.head();
}

}  // namespace sluice
