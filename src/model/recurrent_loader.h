// The words that a family with recurrent blocks is written in, beyond the loader's own.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "model/blocks/recurrent.h"
#include "model/loader.h"

namespace sluice {

// What config.json calls the sizes of a scan and its filter. GGUF has the same keys for every family.
struct ScanKeys {
  std::string_view heads;
  std::string_view groups;
  std::string_view key_size;
  std::string_view value_size;
  std::string_view taps;
};

ScanShape scan_shape(const Settings& settings, const ScanKeys& keys);
int scan_taps(const Settings& settings, const ScanKeys& keys);
// From the logarithms of decay rates, which safetensors hold, to the negative rates that GGUF holds.
void rates_from_logarithms(std::span<const float> from, std::span<float> to);

Mamba2 mamba2(const LayerLoader& layer, const ScanKeys& keys, bool filter_is_biased);

// Whether the layer's type is attention. Fails unless it is that or one of `others`.
bool is_attention(const LayerLoader& layer, std::initializer_list<std::string_view> others);

// Most of these families' GGUFs mark a layer without attention by giving it 0 key-value heads. The first turns those
// marks into `layer_types`. The second writes them, after all layers are loaded.
void list_layer_types(Metadata& config, const Metadata& gguf, std::string_view recurrent_type);
void publish_attention_layers(std::span<const LayerLoader> layers);

}  // namespace sluice
