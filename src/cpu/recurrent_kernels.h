// The single-threaded inner loops of the recurrent operations, as a table that each instruction set fills.
#pragma once

#include <string_view>

#include "backend/recurrent_operations.h"

namespace sluice::cpu {

// One sequence's consecutive rows of a step.
struct RowRange {
  int first;
  int count;
};

inline constexpr int convolved_channels = 256;

struct ConvolveChannels {
  const Convolve& op;
  RowRange rows;
  int first_channel;
  int channels;    // at most `convolved_channels`
  float* history;  // [tap_limit - 1, channels], the oldest first
};

// No column of a head's state meets another, so it is kept in bands that fit the first-level cache.
inline constexpr int band_columns = width_multiple;

inline constexpr int scan_tile_tokens = 16;

// A few tokens of one head, side by side in the first-level cache. In their rows they lie a large power of two apart,
// where they would evict each other.
struct alignas(64) ScanTile {
  float queries[scan_tile_tokens][scan_key_size_limit];
  float keys[scan_tile_tokens][scan_key_size_limit];
  float decays[scan_tile_tokens];
  float strengths[scan_tile_tokens];  // of each token's write: the delta rule's sigmoid, or Mamba's step
};

// Takes a head's state through a tile, and writes each token's y.
struct ScanHead {
  const ScanTile& tile;
  int tokens;
  int key_size;
  int value_size;
  Columns values;
  float skip;
  float* state;  // [value_size / band_columns, key_size, band_columns]
  float* out;
  int out_stride;
};

struct RecurrentKernels {
  void (*convolve)(const ConvolveChannels&);
  // out = in * length / sqrt(sum(in^2) + unit_length_epsilon)
  void (*scale_to_length)(const float* in, int count, float length, float* out);
  void (*scan_delta)(const ScanHead&);
  void (*scan_mamba)(const ScanHead&);
  // values *= silu(gates)
  void (*gate)(float* values, const float* gates, int count);
};

const RecurrentKernels& scalar_recurrent_kernels();
const RecurrentKernels& avx2_recurrent_kernels();
const RecurrentKernels& avx512_recurrent_kernels();
const RecurrentKernels& neon_recurrent_kernels();

// Fails where this processor lacks that instruction set.
const RecurrentKernels& recurrent_kernels_named(std::string_view isa);

}  // namespace sluice::cpu
