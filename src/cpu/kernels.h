// The single-threaded inner loops, as a table that each instruction set fills.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/operations.h"
#include "format/blocks.h"
#include "format/tensor_type.h"

namespace sluice::cpu {

inline constexpr int group_size = 32;
inline constexpr int strip_size = 256;
inline constexpr int strip_groups = strip_size / group_size;

// 256 activations in 8 bits: value = scales[i / 32] * codes[i]. The end of a row's last strip is zero.
// The sums, of those values, let a kernel apply a weight format's offset once for each group.
struct alignas(64) Strip {
  int8_t codes[strip_size];
  float scales[strip_groups];
  float sums_of_32[strip_groups];
  float sums_of_16[2 * strip_groups];  // by `dot_place`
};

// Where a strip's group of 16 comes out of the dot products: of each eight, the even ones precede the odd ones.
constexpr int dot_place(int group) { return (group & 8) | (group & 1) << 2 | (group & 7) >> 1; }

// One token's input to a matrix. Quantised weights read the strips, where the kernels have `quantise`.
struct Input {
  const float* values = nullptr;
  const Strip* strips = nullptr;
};

// Rows that the kernels for many tokens work on at a time, or a multiple of that.
inline constexpr int tile_rows = 32;
inline constexpr int tile_bytes = 64 * 1024;
inline constexpr int most_tiled_tokens = 256;  // in one job
// From this many tokens on, unpacking a tile costs less than unpacking every row for every token.
inline constexpr int usual_least_tiled_tokens = 4;

// A panel holds up to 16 tokens in bfloat16, for a matrix unit. Whoever reads one may read 64 bytes past its end.
inline constexpr int panel_tokens = 16;
constexpr uint64_t panel_bytes(uint64_t tokens, uint64_t columns) { return 2 * tokens * columns; }

// out[token * out_stride + row] = weights[row] . inputs[token]
struct Multiply {
  MatrixShape shape;
  const std::byte* weights;
  const Input* inputs;  // [tokens]
  int tokens;
  float* out;  // the kernels for many tokens may write up to the next multiple of `tile_rows`
  int out_stride;
  std::byte* tile;                    // [tile_bytes] of scratch
  const std::byte* panels = nullptr;  // the same tokens, for `multiply_panels`
};

inline constexpr int attention_rows = 48;

// Adds one page of one key-value head to the running softmax of some queries.
struct AttendPage {
  int rows;  // at most `attention_rows`
  int head_size;
  const float* const* queries;  // [rows][head_size], already scaled
  const int* first;             // [rows]: the page's tokens in [first, end) are visible; may pass either edge
  const int* end;
  int stored;          // tokens in the page that hold numbers
  const Half* keys;    // [head_size, page_tokens], so that one vector holds one value of neighbouring tokens
  const Half* values;  // [page_tokens, head_size]
  const Half* next;    // the keys and values that come after these, to fetch meanwhile; or none
  float* peaks;        // [rows]: the largest score so far, at first `no_score`
  float* totals;       // [rows]: the sum of exp(score - peak)
  float* mixes;        // [rows, head_size]: the sum of exp(score - peak) * value
};

inline constexpr float no_score = -1e30F;

// Unless it says otherwise, a count of values is a multiple of `width_multiple`.
struct Kernels {
  std::string_view name;
  // Reads each weight once for each token: for decode.
  void (*multiply_rows)(const Multiply&);
  // Unpacks each weight once for all tokens: for prefill. A token's result does not depend on the other tokens.
  void (*multiply_tiles)(const Multiply&);
  // Stores `count` values as those from `first` on of a row of `width`, all in whole groups. None in the reference.
  void (*quantise)(const float* values, int first, int count, int width, Strip* row);
  void (*normalise)(const float* in, const float* weight, int count, float epsilon, float* out);
  // gate = activation(gate, up)
  void (*activate)(const Activation& activation, float* gate, const float* up, int count);
  void (*sigmoid)(float* values, int count);
  void (*to_halves)(const float* in, int count, Half* out);
  // out[i] = codes[i] * scales[i], or with `one_scale`, codes[i] * scales[0].
  void (*widen_codes)(const int8_t* codes, const float* scales, bool one_scale, int count, Half* out);
  void (*attend_page)(const AttendPage&);
  // log(sum(exp(in))), of any count of values.
  float (*log_sum_exp)(const float* in, int count);
  // Reads memory as fast as a kernel could; `count` is a multiple of 64.
  float (*sum)(const float* in, size_t count);
  // From how many tokens on `multiply_rows` is the slower way.
  int (*least_tiled_tokens)(TensorType) = [](TensorType) { return usual_least_tiled_tokens; };
  // With a matrix unit, these take the place of `quantise` and `multiply_tiles` for weights that would read strips.
  void (*pack_panel)(const Input* inputs, int tokens, int columns, std::byte* panel) = nullptr;
  void (*multiply_panels)(const Multiply&) = nullptr;
};

const Kernels& scalar_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();
const Kernels& amx_kernels();
const Kernels& neon_kernels();

// Fails where this processor lacks that instruction set.
const Kernels& kernels_named(std::string_view isa);

}  // namespace sluice::cpu
