// How the product kernels find their weights and read their input.
#pragma once

#include "cuda/kernels/formats.cuh"
#include "cuda/kernels/kernels.h"

namespace sluice::cuda {

// The product that `block` of Products::blocks(block_rows) belongs to. Leaves `block` counted from that one's first.
__device__ __forceinline__ const Product& find_product(const Products& products, int block_rows, int& block) {
  int index = 0;
  for (; index < products.count - 1; ++index) {
    const int blocks = ceil_div(products.list[index].matrix.rows, block_rows);
    if (block < blocks) {
      break;
    }
    block -= blocks;
  }
  return products.list[index];
}

__device__ __forceinline__ const std::byte* const& matrix_of(const ExpertWeights& expert, ExpertMatrix which) {
  return *(which == ExpertMatrix::gate ? &expert.gate : which == ExpertMatrix::up ? &expert.up : &expert.down);
}

// Read past the L1 cache.
__device__ __forceinline__ const std::byte* fresh_pointer(const std::byte* const& pointer) {
  return reinterpret_cast<const std::byte*>(__ldcg(reinterpret_cast<const unsigned long long*>(&pointer)));
}

// Comparisons, unlike fminf and fmaxf, let a NaN through.
__device__ __forceinline__ float activate(const Activation& activation, float gate, float up) {
  const float limit = activation.limit;
  gate = gate > limit ? limit : gate;
  up = fabsf(up) > limit ? copysignf(limit, up) : up;
  const float slope = fmaf(activation.cubic * gate, gate, activation.linear);
  return __fdividef(gate, 1 + __expf(-gate * slope)) * (up + activation.up_offset);
}

__device__ __forceinline__ float squared_relu(float up) { return up < 0 ? 0 : up * up; }

// A product's input is read eight numbers at a time, in three parts, so that a kernel can ask for each as early as it
// may.

__device__ __forceinline__ Floats read_norm_weights(const Input& input, int column) {
  return input.norm.weight != nullptr ? load_floats(input.norm.weight + min(column, input.values.width - 8))
                                      : Floats{1, 1, 1, 1, 1, 1, 1, 1};
}

__device__ __forceinline__ Floats read_values(const Input& input, int row, int column) {
  const Rows& rows = input.values;
  return load_floats(rows.data + static_cast<size_t>(row) * rows.width + min(column, rows.width - 8));
}

// x, but for the norm's factor: that needs the whole row, so it is applied to the products instead. Adds to the sum of
// squares that the factor comes from. Beyond the row's end, x is zero.
__device__ __forceinline__ Floats normed(const Input& input, int column, Floats x, const Floats& weights,
                                         float& squares) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    x.at[i] = column < input.values.width ? x.at[i] : 0;
    squares = fmaf(x.at[i], x.at[i], squares);
    x.at[i] *= weights.at[i];
  }
  return x;
}

__device__ __forceinline__ Floats read_normed(const Input& input, int row, int column, float& squares) {
  const Floats weights = read_norm_weights(input, column);
  return normed(input, column, read_values(input, row, column), weights, squares);
}

__device__ __forceinline__ float norm_factor(const Norm& norm, float squares) {
  return norm.weight == nullptr ? 1 : rsqrtf(__fdividef(squares, norm.width) + norm.epsilon);
}

// Called by a whole warp. Without this, the first read of these weights would wait for DRAM.
__device__ __forceinline__ void prefetch_norm(const Norm& norm) {
  if (norm.weight != nullptr) {
    prefetch(norm.weight, norm.width * sizeof(float));
  }
}

__device__ __forceinline__ float largest_magnitude(const Floats& x, float largest = 0) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    largest = fmaxf(largest, fabsf(x.at[i]));
  }
  return largest;
}

// Powers of two that bring numbers to just under the limit of half precision, and back. Real models feed their down
// projections numbers far above that limit.
struct HalfRange {
  float to_half;
  float from_half;
};

// For the largest `magnitude` in the warp.
__device__ __forceinline__ HalfRange half_range(float magnitude) {
  const uint32_t exponent = max(__reduce_max_sync(all_lanes, __float_as_uint(magnitude)) >> 23, 15U);
  return {__uint_as_float((127 + 127 + 14 - exponent) << 23), __uint_as_float((exponent - 14) << 23)};
}

}  // namespace sluice::cuda
