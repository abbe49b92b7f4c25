// How warps take turns at a product with a single row of input, which takes as long as reading the weights does.
//
// A block owns one strip, and its warps take turns at the strip's rounds, so even a small matrix fills the card. A warp
// copies quantised rounds into its own ring in shared memory, the first while the previous kernel still runs. It
// prepares its own part of the input, so the warps meet only to learn their expert, and to add up their sums.
//
// No weight is ever dequantised. The tensor cores multiply the bare codes, and their eight columns, which one token
// cannot fill, keep the round's eight groups apart. Each group's product comes out in the lane that holds its scale.
#pragma once

#include <algorithm>

#include "cuda/kernels/operands.cuh"
#include "cuda/kernels/ring.cuh"

namespace sluice::cuda {

// A kernel is built for blocks of up to this many warps, which holds it to 80 registers.
inline constexpr int most_warps = 24;
static_assert(most_row_experts <= most_warps);
inline constexpr int most_ring_turns = 3;

// A warp's shared memory begins with this, and goes on with its ring.
struct WarpMemory {
  Eight input[warp_lanes];
  float input_sums[4][2][2];  // [place in step][step][half of the group]
  float sums[2][strip_rows];  // with one matrix, the second is free for a bias
  float squares;
  float weight;  // of the expert that the warp works on
};

// How the warps of a block divide its work and its shared memory.
struct Division {
  int strip_warps;
  int ring_turns;
  int warp_bytes;

  __device__ __forceinline__ WarpMemory& memory(int warp) const {
    return *reinterpret_cast<WarpMemory*>(dynamic_shared_memory() + warp * warp_bytes);
  }
};

// One round of the input, scaled to suit half precision. Column 2t + s of the `b` holds group t of step s, and zeros.
struct RoundInput {
  Eight parts[4] = {};  // in the order x, z, y, w
  float4 sums;          // of each half of this lane's group in each step, times code_unit
  float factor;         // for products with codes

  __device__ __forceinline__ RoundInput(const Floats& x, WarpMemory& memory) {
    const HalfRange range = half_range(largest_magnitude(x));
    const Eight own = rounded(x, range.to_half);
    float sum = ((x.at[0] + x.at[1]) + (x.at[2] + x.at[3])) + ((x.at[4] + x.at[5]) + (x.at[6] + x.at[7]));
    sum += __shfl_xor_sync(all_lanes, sum, 1);
    __syncwarp();
    memory.input[lane_index()] = {own.x, own.z, own.y, own.w};
    memory.input_sums[quad_index() % 4][quad_index() / 4][lane_in_quad() / 2] = sum * range.to_half * code_unit;
    __syncwarp();
    if (quad_index() / 2 == lane_in_quad()) {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        parts[part] = memory.input[quad_index() % 2 * 16 + 4 * lane_in_quad() + part];
      }
    }
    sums = *reinterpret_cast<const float4*>(memory.input_sums[lane_in_quad()]);
    factor = range.from_half * (1 / code_unit);
  }
};

// This lane's part of the products of rows q and q + 8 with the first round of `strip`, less x.factor.
template <class Format>
__device__ __forceinline__ float2 multiply_round(const Strip& strip, const RoundInput& x) {
  constexpr int scale_parts = 4 / Format::group_scales;
  constexpr int unrolled_steps = is_low_bit<Format> ? 1 : 2;  // each holds the code of every type
  float2 total{};
#pragma unroll unrolled_steps
  for (int step = 0; step < 2; ++step) {
    // A last round of one step takes it twice, the second time against zeros.
    const int source = Format::record_steps == 2 || strip.columns > step_columns ? step : 0;
    const auto [top, bottom] = lane_groups<Format>(strip, source);
    const float2 sums = step == 0 ? float2{x.sums.x, x.sums.y} : float2{x.sums.z, x.sums.w};
#pragma unroll
    for (int first = 0; first < 4; first += scale_parts) {
      float even[4] = {};
      float odd[4] = {};
#pragma unroll
      for (int part = first; part < first + scale_parts; ++part) {
        const Eight a = Format::bare(top, part);
        const Eight b = Format::bare(bottom, part);
        multiply_add(even, {a.x, b.x, a.z, b.z}, {x.parts[part].x, x.parts[part].y});
        multiply_add(odd, {a.y, b.y, a.w, b.w}, {x.parts[part].z, x.parts[part].w});
      }
      const float sum = scale_parts == 4 ? sums.x + sums.y : first == 0 ? sums.x : sums.y;
      const float4 own =
          step == 0 ? float4{even[0], odd[0], even[2], odd[2]} : float4{even[1], odd[1], even[3], odd[3]};
      total.x += Format::rescale(top, first, own.x, own.y, sum);
      total.y += Format::rescale(bottom, first, own.z, own.w, sum);
    }
  }
  return total;
}

__device__ __forceinline__ int own_column(int round) { return round * round_columns + 8 * lane_index(); }

// A lane's values of one round, and the first of its next. Reading that one early brings the other seven into the L1
// cache, for a single register. Asked for later, they would queue behind the weights.
struct EarlyInput {
  Floats values;
  float next_value;

  EarlyInput() = default;
  __device__ __forceinline__ EarlyInput(const Input& input, int row, int round, const Division& division)
      : values(read_values(input, row, own_column(round))),
        next_value(read_values(input, row, own_column(round + division.strip_warps)).at[0]) {}
};

// A warp's turns at the same strip of `count` matrices, which are all like `matrix`.
template <class Format, int count>
class WarpTurns {
 public:
  // Asks for the first weights.
  __device__ __forceinline__ WarpTurns(const Division& division, const Strips& matrix, int strip_index,
                                       const std::array<const std::byte*, count>& data, int first_round = warp_index())
      : division_(division),
        matrix_(matrix),
        ring_(reinterpret_cast<std::byte*>(&division.memory(warp_index()) + 1), division.ring_turns,
              count * round_bytes<Format>(matrix)),
        first_round_(first_round),
        rows_(strip_at(matrix, data[0], strip_index).rows) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      strips_[i] = strip_at(matrix, data[i], strip_index).data;
      if constexpr (std::is_same_v<Format, F16Format>) {
        prefetch(strips_[i] + first_round * round_bytes<Format>(matrix), round_bytes<Format>(matrix) / 2);
      }
    }
    if constexpr (uses_ring<Format>) {
#pragma unroll 1
      for (int turn = 0; turn < division.ring_turns; ++turn) {
        fill(first_round + turn * division.strip_warps);
      }
    }
  }

  __device__ __forceinline__ int rows() const { return rows_; }

  // Leaves the warp's sums, and that of the squares of its input, in its memory. `norm_weights` are of its first round.
  __device__ __forceinline__ void multiply(const Input& input, int row, const EarlyInput& early,
                                           const Floats& norm_weights) {
    WarpMemory& memory = division_.memory(warp_index());
    const int columns = matrix_.columns;
    float squares = 0;
    float2 sums[count] = {};
    Floats values = normed(input, own_column(first_round_), early.values, norm_weights, squares);
    float next_value = early.next_value;
#pragma unroll 1
    for (int round = first_round_;;) {
      const RoundInput x(values, memory);
      const std::byte* place = uses_ring<Format> ? ring_.await_oldest() : nullptr;
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const int bytes = round_bytes<Format>(matrix_);
        const std::byte* weights = uses_ring<Format> ? place + i * bytes : strips_[i] + round * bytes;
        const float2 product = multiply_round<Format>(
            {weights, rows_, columns - round * round_columns, columns, matrix_.type, matrix_.packing}, x);
        sums[i] = {fmaf(product.x, x.factor, sums[i].x), fmaf(product.y, x.factor, sums[i].y)};
      }
      round += division_.strip_warps;
      if (round * round_columns >= columns) {
        break;
      }
      if constexpr (uses_ring<Format>) {
        __syncwarp();
        fill(round + (division_.ring_turns - 1) * division_.strip_warps);
      }
      const EarlyInput next(input, row, round, division_);
      values = next.values;
      values.at[0] = next_value;
      next_value = next.next_value;
      values = normed(input, own_column(round), values, read_norm_weights(input, own_column(round)), squares);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      memory.sums[i][quad_index()] = quad_sum(sums[i].x);
      memory.sums[i][quad_index() + 8] = quad_sum(sums[i].y);
    }
    memory.squares = input.norm.weight != nullptr ? warp_sum(squares) : 0;
  }

 private:
  __device__ __forceinline__ void fill(int round) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      copy_round<Format>(ring_, i * round_bytes<Format>(matrix_), matrix_, strips_[i], round);
    }
    ring_.end_fill();
  }

  const Division& division_;
  const Strips& matrix_;
  Ring ring_;
  int first_round_;
  int rows_;
  const std::byte* strips_[count];
};

// The first warp adds up what all have left. Lanes i and i + 16 get term(memory, i), summed over the warps.
template <class Term>
__device__ __forceinline__ float sum_over_warps(const Division& division, Term term) {
  float sum = 0;
#pragma unroll 4
  for (int warp = lane_index() / strip_rows; warp < warp_count(); warp += 2) {
    sum += term(division.memory(warp), lane_index() % strip_rows);
  }
  return warp_sum<strip_rows>(sum);
}

__device__ __forceinline__ float block_norm_factor(const Division& division, const Norm& norm) {
  if (norm.weight == nullptr) {
    return 1;
  }
  return norm_factor(norm, sum_over_warps(division, [](const WarpMemory& memory, int) { return memory.squares; }));
}

inline constexpr int usual_resident_warps = 16;
inline constexpr int most_static_bytes = 4 * kib;  // of shared memory, beside the warps' own
// Of a multiprocessor's shared memory: for a kernel whose blocks are all resident at once, and for any other.
inline constexpr int one_wave_percent = 58;
inline constexpr int many_waves_percent = 95;

// The work of a launch.
struct Load {
  int blocks;
  int block_strips;  // that have warps of their own
  int columns;
  int turn_bytes;                             // in a warp's ring
  int resident_warps = usual_resident_warps;  // to aim for on each multiprocessor
};

// A kernel takes about half of each multiprocessor, so that the next one can be loading its weights in the other half.
inline Division divide(const Launcher& launcher, const Load& load) {
  const int rounds = ceil_div(load.columns, round_columns);
  const int blocks_each = ceil_div(load.blocks, launcher.multiprocessors());
  constexpr int fixed_bytes = sizeof(WarpMemory) + Ring::header_bytes;
  const int block_warps = std::min(std::max(load.resident_warps / blocks_each, 4),
                                   (launcher.shared_bytes() - most_static_bytes) / (fixed_bytes + load.turn_bytes));
  const int turns = ceil_div(rounds, std::max(block_warps / load.block_strips, 1));
  const int strip_warps = ceil_div(rounds, turns);

  const int wanted_warps = blocks_each * strip_warps * load.block_strips;
  const int percent = wanted_warps <= most_warps ? one_wave_percent : many_waves_percent;
  const int warp_budget = launcher.shared_bytes() / 100 * percent / std::min(wanted_warps, most_warps);
  const int ring_turns =
      std::clamp((warp_budget - fixed_bytes) / std::max(load.turn_bytes, 1), 1, std::min(turns, most_ring_turns));
  return {strip_warps, ring_turns, fixed_bytes + ring_turns * load.turn_bytes};
}

inline LaunchShape shape_of(dim3 blocks, const Division& division, int block_strips = 1) {
  const int warps = division.strip_warps * block_strips;
  return {blocks, warps, warps * division.warp_bytes};
}

}  // namespace sluice::cuda
