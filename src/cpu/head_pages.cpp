#include "cpu/head_pages.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "format/dequantise.h"

namespace sluice::cpu {

Half store_codes(const float* values, int count, int8_t* codes, int stride) {
  float peak = 0;
  for (int i = 0; i < count; ++i) {
    peak = std::max(peak, std::abs(values[i]));
  }
  const Half scale = float_to_half(peak / 127);
  const float inverse = scale != 0 ? 1 / half_to_float(scale) : 0;
  for (int i = 0; i < count; ++i) {
    const float code = std::fmin(std::fmax(values[i] * inverse, -127.0F), 127.0F);
    codes[i * stride] = static_cast<int8_t>(code + std::copysign(0.5F, code));
  }
  return scale;
}

void HeadPages::store(const Kernels& kernels, int page, int kv_head, int slot, const float* key,
                      const float* value) const {
  Half* keys = start(page, kv_head);
  if (pages.type == PageType::int8) {
    auto* codes = reinterpret_cast<int8_t*>(keys);
    Half* scales = keys + page_tokens * size;
    scales[slot] = store_codes(key, size, codes + slot, page_tokens);
    scales[page_tokens + slot] = store_codes(value, size, codes + (page_tokens + slot) * size, 1);
    return;
  }
  std::array<Half, head_size_limit> narrowed;
  kernels.to_halves(key, size, narrowed.data());
  for (int i = 0; i < size; ++i) {
    keys[i * page_tokens + slot] = narrowed[i];
  }
  kernels.to_halves(value, size, keys + (page_tokens + slot) * size);
}

const Half* HeadPages::halves(const Kernels& kernels, int page, int kv_head, int tokens, Half* room) const {
  const Half* stored = start(page, kv_head);
  if (pages.type == PageType::f16) {
    return stored;
  }
  const auto* codes = reinterpret_cast<const int8_t*>(stored);
  std::array<float, 2 * page_tokens> scales;
  dequantise(TensorType::f16, reinterpret_cast<const std::byte*>(stored + page_tokens * size), scales);
  for (int at = 0; at < size * page_tokens; at += page_tokens) {
    kernels.widen_codes(codes + at, scales.data(), false, page_tokens, room + at);
  }
  for (int row = page_tokens; row < page_tokens + tokens; ++row) {
    kernels.widen_codes(codes + row * size, &scales[row], true, size, room + row * size);
  }
  return room;
}

}  // namespace sluice::cpu
