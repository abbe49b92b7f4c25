#include "backend/rig.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "format/dequantise.h"

namespace sluice::testing {
namespace {

uint16_t float_to_bfloat(float value) { return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16); }

// A minimum or an offset centres the weights on zero.
template <class Block>
void set_scale(Block& block, float scale, float code_size) {
  block.scale = float_to_half(scale);
  if constexpr (requires { block.minimum; }) {
    block.minimum = float_to_half(scale * (std::is_same_v<Block, BlockQ2K> ? 1.5F : code_size / 30));
  } else if constexpr (requires { block.offset; }) {
    block.offset = float_to_half(scale * code_size * -1.65F);
  }
}

void set_scale(BlockMxfp4& block, float scale, float /*code_size*/) {
  block.exponent = static_cast<uint8_t>(128 + std::lround(std::log2(std::fabs(scale))));
}

void set_scale(BlockIq1M& block, float scale, float /*code_size*/) {
  for (int word = 0; word < 4; ++word) {
    block.scales[word] = static_cast<uint16_t>((block.scales[word] & 0xFFF) | float_to_half(scale) >> (4 * word) << 12);
  }
}

// The two E4M3 codes that are no numbers become zeros.
void set_scale(BlockFp8& block, float scale, float /*code_size*/) {
  block.scale = scale;
  std::ranges::replace_if(block.codes, [](uint8_t code) { return (code & 0x7F) == 0x7F; }, uint8_t{0});
}

// Group scales from 2 to 30: over their whole range, a few groups would outweigh all others.
void set_scale(BlockNvfp4& block, float scale, float /*code_size*/) {
  block.scale = scale;
  for (uint8_t& group_scale : block.group_scales) {
    group_scale = 0x40 | (group_scale & 0x1F);
  }
}

void set_scale(BlockInt4& block, float scale, float /*code_size*/) { block.scale = float_to_bfloat(scale); }

// Gives each block of random bytes a scale that turns codes of about `code_size` into weights of about `size`.
template <class Block>
void set_scales(Rig& rig, std::vector<std::byte>& stored, float size, float code_size) {
  const std::span blocks(reinterpret_cast<Block*>(stored.data()), stored.size() / sizeof(Block));
  const std::vector<float> factors = rig.uniform(blocks.size(), 0.5F, 1.5F);
  for (size_t i = 0; i < blocks.size(); ++i) {
    set_scale(blocks[i], (rig.random()() % 2 == 0 ? size : -size) * factors[i] / code_size, code_size);
  }
}

template <class Convert>
void set_numbers(Rig& rig, Weights& weights, float size, Convert convert) {
  std::byte* to = weights.stored.data();
  for (const float value : rig.uniform(weights.shape.weights(), -2 * size, 2 * size)) {
    const auto number = convert(value);
    std::memcpy(to, &number, sizeof number);
    to += sizeof number;
  }
}

void make_valid(Rig& rig, Weights& weights, float size) {
  switch (weights.shape.type) {
    case TensorType::f32:
      return set_numbers(rig, weights, size, [](float value) { return value; });
    case TensorType::f16:
      return set_numbers(rig, weights, size, float_to_half);
    case TensorType::bf16:
      return set_numbers(rig, weights, size, float_to_bfloat);
    case TensorType::q8_0:
      return set_scales<BlockQ8>(rig, weights.stored, size, 74);
    case TensorType::q4_0:
      return set_scales<BlockQ4>(rig, weights.stored, size, 4.6F);
    case TensorType::q5_0:
      return set_scales<BlockQ5>(rig, weights.stored, size, 9.2F);
    case TensorType::q4_k:
      return set_scales<BlockQ4K>(rig, weights.stored, size, 250);
    case TensorType::q5_k:
      return set_scales<BlockQ5K>(rig, weights.stored, size, 500);
    case TensorType::q6_k:
      return set_scales<BlockQ6K>(rig, weights.stored, size, 1400);
    case TensorType::q4_1:
      return set_scales<BlockQ4Offset>(rig, weights.stored, size, 4.6F);
    case TensorType::q5_1:
      return set_scales<BlockQ5Offset>(rig, weights.stored, size, 9.2F);
    case TensorType::q2_k:
      return set_scales<BlockQ2K>(rig, weights.stored, size, 14);
    case TensorType::q3_k:
      return set_scales<BlockQ3K>(rig, weights.stored, size, 43);
    case TensorType::iq4_nl:
      return set_scales<BlockIq4Nl>(rig, weights.stored, size, 71);
    case TensorType::iq4_xs:
      return set_scales<BlockIq4Xs>(rig, weights.stored, size, 1300);
    case TensorType::iq3_xxs:
      return set_scales<BlockIq3Xxs>(rig, weights.stored, size, 145);
    case TensorType::iq3_s:
      return set_scales<BlockIq3S>(rig, weights.stored, size, 150);
    case TensorType::iq2_xxs:
      return set_scales<BlockIq2Xxs>(rig, weights.stored, size, 52);
    case TensorType::iq2_xs:
      return set_scales<BlockIq2Xs>(rig, weights.stored, size, 52);
    case TensorType::iq2_s:
      return set_scales<BlockIq2S>(rig, weights.stored, size, 52);
    case TensorType::iq1_s:
      return set_scales<BlockIq1S>(rig, weights.stored, size, 7.4F);
    case TensorType::iq1_m:
      return set_scales<BlockIq1M>(rig, weights.stored, size, 7.4F);
    case TensorType::mxfp4:
      return set_scales<BlockMxfp4>(rig, weights.stored, size, 5.9F);
    case TensorType::fp8:
      return set_scales<BlockFp8>(rig, weights.stored, size, 100);
    case TensorType::nvfp4:
      return set_scales<BlockNvfp4>(rig, weights.stored, size, 40);
    case TensorType::int4:
      return set_scales<BlockInt4>(rig, weights.stored, size, 4.6F);
  }
}

}  // namespace

std::vector<float> Rig::uniform(size_t count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) {
    value = low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F;
  }
  return values;
}

Weights Rig::random_weights(const MatrixShape& shape, std::optional<std::byte> every_byte) {
  Weights weights{shape, std::vector<std::byte>(shape.bytes()), std::vector<float>(shape.weights())};
  if (is_quantised(shape.type)) {
    std::ranges::generate(weights.stored, [&] { return every_byte.value_or(static_cast<std::byte>(random_())); });
  }
  make_valid(*this, weights, 1 / std::sqrt(static_cast<float>(shape.columns)));
  dequantise(shape.type, weights.stored.data(), weights.values);
  return weights;
}

Matrix Rig::place(const Weights& weights) {
  return backend_->place(weights.shape, [&](uint64_t offset, std::span<std::byte> out) {
    std::memcpy(out.data(), weights.stored.data() + offset, out.size());
  });
}

Norm Rig::place_norm(const std::vector<float>& weight) {
  return {.weight = copy(weight), .width = static_cast<int>(weight.size()), .epsilon = test_epsilon};
}

Rows Rig::rows(const std::vector<float>& values, int width) {
  return {copy(values), static_cast<int>(values.size() / width), width};
}

Rows Rig::blank_rows(int count, int width) {
  return rows(std::vector(static_cast<size_t>(count) * width, std::numeric_limits<float>::quiet_NaN()), width);
}

std::byte* Rig::copy_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) {
    return nullptr;
  }
  std::byte* data = buffers_.emplace_back(backend_->allocate(bytes.size(), "trial"))->data();
  backend_->upload(data, bytes);
  return data;
}

StepLimits plain_limits(int tokens, int width) {
  return {.tokens = tokens,
          .sequences = tokens,
          .context = tokens,
          .width = width,
          .heads = 1,
          .kv_heads = 1,
          .head_size = width_multiple};
}

}  // namespace sluice::testing
