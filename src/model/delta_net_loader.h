// Finds a gated delta net in each of the layouts that Qwen and the GGUF converters have published.
#pragma once

#include "model/blocks/recurrent.h"
#include "model/loader.h"

namespace sluice {

enum class DeltaNetLayout {
  // Qwen3-Next's: two matrices, in which each group of heads has its parts side by side.
  fused,
  // Qwen3.5's: four matrices. Its GGUFs have the heads in tiled order.
  separate
};

GatedDeltaNet gated_delta_net(const LayerLoader& layer, DeltaNetLayout layout);

}  // namespace sluice
