// The operations that carry state from one token of a sequence to the next, in place of attention memory.
//
// Each takes a sequence's tokens strictly in order, with the same arithmetic for every one. So a token's result depends
// neither on where a prefill is cut into chunks nor on the other sequences of its step.
#pragma once

#include <cstdint>

#include "backend/operations.h"

namespace sluice {

inline constexpr int tap_limit = 4;
inline constexpr int scan_key_size_limit = 128;
// The delta rule divides queries and keys by sqrt(sum of squares + this).
inline constexpr float unit_length_epsilon = 1e-6F;

// Some neighbouring columns of Rows, so that one projection's parts need not be copied apart.
struct Columns {
  const float* data = nullptr;  // in the first row; null for none
  int stride = 0;

  constexpr const float* row(int64_t index) const { return data + index * stride; }
};

constexpr Columns columns_of(const Rows& rows, int first = 0) { return {rows.data + first, rows.width}; }

// A causal convolution of each channel by itself. With x = in . in_gate, and zeros before a sequence's start:
// out[t] = out_gate[t] . activation(bias + the sum over j of weights[j] . x[t - (taps - 1) + j])
struct Convolve {
  Columns in;
  Columns in_gate;                 // or none
  Columns out_gate;                // or none
  const float* weights = nullptr;  // [channels, taps]
  const float* bias = nullptr;     // [channels], or none
  int taps = 0;
  bool applies_silu = false;
  StateSlots history;  // the last few x
  Rows out;            // [tokens, channels]
};

constexpr uint64_t history_bytes(int channels) { return sizeof(float) * (tap_limit - 1) * channels; }

// Which heads share a group's queries and keys: 0 0 1 1 2 2, or 0 1 2 0 1 2.
enum class HeadOrder { grouped, tiled };

struct ScanShape {
  int heads = 0;
  int groups = 0;    // divides `heads`
  int key_size = 0;  // Mamba's state size. Both sizes are multiples of `width_multiple`
  int value_size = 0;
  HeadOrder order = HeadOrder::grouped;

  constexpr int group_of(int head) const { return order == HeadOrder::tiled ? head % groups : head / (heads / groups); }
  constexpr int key_width() const { return groups * key_size; }
  constexpr int value_width() const { return heads * value_size; }
  constexpr int channels() const { return 2 * key_width() + value_width(); }  // of queries, keys and values together
  constexpr uint64_t state_bytes() const { return sizeof(float) * key_size * value_width(); }
};

// A head's state S is a [key_size, value_size] matrix. For each token, step = softplus(steps + step_bias), and:
//
//                 S = exp(rate * step) S, then            y =                          out =
//   gated_delta   S += k sigmoid(strength) (v - k'S)      q'S / sqrt(key_size)         norm(y) . silu(gate)
//   mamba2        S += k step v                           q'S + skip v                 norm(y . silu(gate))
//
// The delta rule first scales q and k to unit length. Mamba's papers write C, B and x for q, k and v.
enum class ScanRule { gated_delta, mamba2 };

struct Scan {
  ScanRule rule = ScanRule::gated_delta;
  ScanShape shape;
  Columns queries;                   // [groups, key_size]; these three are aligned as Rows are
  Columns keys;                      // [groups, key_size]
  Columns values;                    // [heads, value_size]
  Columns gates;                     // [heads, value_size]
  Columns steps;                     // [heads]
  Columns strengths;                 // [heads]; the delta rule's only
  const float* step_bias = nullptr;  // [heads]
  const float* rates = nullptr;      // [heads], negative
  const float* skips = nullptr;      // [heads]; Mamba's only
  Norm norm;  // the delta rule's is over each head, all with one weight; Mamba's over each group, each with its own
  StateSlots state;  // in the back end's own order
  Rows out;          // [tokens, heads * value_size]

  // Of the run of `norm.width` outputs that starts at `column`.
  constexpr const float* norm_weight_at(int column) const {
    return rule == ScanRule::mamba2 ? norm.weight + column : norm.weight;
  }
};

// Both are for the current step, and take no scratch memory.
class RecurrentOperations {
 public:
  virtual void convolve(const Convolve& op) = 0;
  virtual void scan(const Scan& op) = 0;

 protected:
  ~RecurrentOperations() = default;
};

}  // namespace sluice
