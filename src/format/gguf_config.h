// Translates a GGUF's keys into the settings that a config.json would give.
#pragma once

#include "format/metadata.h"
#include "format/tensor_table.h"

namespace sluice {

Metadata config_from_gguf(const Metadata& gguf, const TensorTable& tensors);

}  // namespace sluice
