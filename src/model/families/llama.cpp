// Llama: grouped attention, then a dense MLP.
#include "model/families/families.h"

namespace sluice {

void load_llama(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{
        .norm = layer.norm("attn"), .heads = load.heads(), .matrices = layer.attention(), .rope = load.rope()});
    model.add(DenseMlp{.norm = layer.norm("ffn"), .matrices = layer.mlp()});
  }
  model.head = load.head();
}

}  // namespace sluice
