// Llama: grouped attention, then a dense MLP.
#include "model/loader.h"

namespace sluice::families {
namespace {

void load_llama(Loader& load, Model& model) {
  model.embedding = load.embedding();
  for (const LayerLoader& layer : load.layers()) {
    model.add(Attention{
        .norm = layer.norm("attn_norm"), .heads = layer.heads(), .matrices = layer.attention(), .rope = load.rope()});
    model.add(DenseMlp{.norm = layer.norm("ffn_norm"), .matrices = layer.mlp()});
  }
  model.head = load.head();
}

}  // namespace

std::vector<Family> llama() { return {{"llama", "llama", load_llama, {.gguf_pairs = RotaryPairs::neighbours}}}; }

}  // namespace sluice::families
