// The fused operations that a model is made of. Every pointer here is to a back end's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "format/tensor_type.h"

namespace sluice {

// Tokens in one page of attention memory.
inline constexpr int page_tokens = 64;
// The most that any back end handles. Widths and head sizes are also multiples of `width_multiple`.
inline constexpr int head_size_limit = 512;
inline constexpr int expert_limit = 1024;
inline constexpr int chosen_expert_limit = 32;
inline constexpr int width_multiple = 16;

// Weights from Backend::place. The order of the bytes is that back end's business, except that F32 stays as it is.
struct Matrix {
  MatrixShape shape;
  const std::byte* data = nullptr;
};

// Activations: [count, width] floats with no gaps, aligned to 64 bytes.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;
};

// x * weight / sqrt(mean(x^2) + epsilon), over each run of `width` values. With no weight, x passes unchanged.
struct Norm {
  const float* weight = nullptr;  // [width]
  int width = 0;
  float epsilon = 0;
};

// out[i] = scale * table[token i of the step]
struct Embed {
  Matrix table;
  float scale = 1;
  Rows out;
};

// out[i] = in[output row i of the step]
struct GatherOutputs {
  Rows in;
  Rows out;
};

// out = scale * (matrix * x + bias), plus what `out` held if `accumulate`.
struct Projection {
  Matrix matrix;
  const float* bias = nullptr;  // [rows], or none
  float scale = 1;
  bool accumulate = false;
  Rows out;
};

inline constexpr int most_projections = 4;

// Up to `most_projections` of the same x = norm(in), such as query, key and value. Their types may differ.
struct Project {
  Rows in;
  Norm norm;
  std::span<const Projection> projections;
};

enum class Gating { plain, sigmoid, silu };

// out = scale * (addend + norm(in) . gating(gates)): all the elementwise work between other operations. Each part may
// be absent, and with no `in` the product is zero. `out` may be any of the others.
struct Blend {
  Rows in;
  Norm norm;
  int norm_group = 0;  // if not 0, the mean is over runs of this many values, however long the weight is
  Rows gates;          // as wide as `out`, or one for each row
  Gating gating = Gating::plain;
  bool gates_first = false;  // norm(in . gating(gates))
  Rows addend;
  float scale = 1;
  float cap = 0;  // if not 0, the result x becomes cap * tanh(x / cap)
  Rows out;       // of any width, where there is no norm
};

// Which two values of a head turn together: i and i + width / 2, or 2i and 2i + 1.
enum class RotaryPairs { halves, neighbours };

// Turns pair i of a head's first `width` values by position * frequencies[i], and scales it by `magnitude`.
struct Rotary {
  const float* frequencies = nullptr;  // [width / 2], in radians per token
  int width = 0;                       // 0 for no rotation
  RotaryPairs pairs = RotaryPairs::halves;
  float magnitude = 1;
};

// How keys and values are stored: in half precision, or in 8 bits with a half-precision scale for each head of a token.
enum class PageType { f16, int8 };

constexpr int head_page_bytes(PageType type, int head_size) {
  return 2 * page_tokens * (type == PageType::f16 ? 2 * head_size : head_size + 2);
}

// One layer's share of attention memory: that of page p starts at base + p * stride_bytes, and holds `head_page_bytes`
// for each key-value head, in the back end's own order. A page may hold anything, NaN too, beyond its stored tokens.
struct KeyValuePages {
  std::byte* base = nullptr;
  uint64_t stride_bytes = 0;
  PageType type = PageType::f16;
  bool windowed = false;  // numbered by StepSequence::window_pages
};

// One layer's share of recurrent state: that of slot s starts at base + s * stride_bytes. For a sequence at position 0
// it may hold anything, and counts as zeros.
struct StateSlots {
  std::byte* base = nullptr;
  uint64_t stride_bytes = 0;
};

// Sharpens attention far into a context: a query is scaled by 1 + rate * log(1 + floor((position + 1) / period)).
struct QueryGrowth {
  int period = 0;  // tokens; 0 for none
  float rate = 0;
};

// Causal grouped attention for every sequence of the step. Norms and clamps all three inputs, rotates
// queries and keys, stores keys and values in their pages, and attends. The inputs may be overwritten.
struct Attend {
  Rows queries;  // [tokens, heads * head_size]
  Rows keys;     // [tokens, kv_heads * head_size]
  Rows values;   // as keys
  int head_size = 0;
  Norm query_norm;  // its width is one head or the whole row
  Norm key_norm;
  float clamp = 0;  // to [-clamp, clamp]; 0 for none
  Rotary rotary;
  float score_scale = 1;
  int window = 0;  // a token sees this many, itself included; 0 for all
  KeyValuePages pages;
  Rows out;                      // as queries
  Norm value_norm;               // over one head
  bool chunked = false;          // the window starts at the last multiple of its size
  const float* sinks = nullptr;  // [heads]: a score that takes its share of the softmax, and adds no value
  QueryGrowth growth;
};

// What makes a hidden value of a gate and an up projection. With g = min(gate, limit), it is
//   g * sigmoid(g * (linear + cubic * g^2)) * (clamp(up, -limit, limit) + up_offset),
// which by default is SiLU gating. A network whose gate matrix has no rows takes max(up, 0)^2 instead.
struct Activation {
  float linear = 1;
  float cubic = 0;
  float limit = std::numeric_limits<float>::infinity();
  float up_offset = 0;
};

// GELU in its tanh form, since (1 + tanh(x)) / 2 = sigmoid(2x).
inline constexpr Activation gelu_activation{1.5957691216F, 0.0713548163F};

// With x = norm(in): residual += scale * down * activation(gate * x, up * x)
struct GatedMlp {
  Rows residual;
  Norm norm;
  Matrix gate;
  Matrix up;
  Matrix down;
  float scale = 1;
  Rows in;  // none for the residual itself
  Activation activation;

  constexpr const Rows& input() const { return in.data != nullptr ? in : residual; }
};

// Each token's experts, best first; a tie goes to the lower index.
struct Routing {
  int32_t* experts = nullptr;  // [tokens, chosen]
  float* weights = nullptr;    // [tokens, chosen]
  int chosen = 0;
};

// Stands for an expert that another back end computes.
inline constexpr int32_t routed_elsewhere = -1;

// Of a router's logits. The last is sqrt(log(1 + e^x)).
enum class Score { softmax, sigmoid, root_softplus };

class ChoiceReviser;

// normed = norm(in). An expert's weight is score(router * normed + bias), in float arithmetic, and the best are those
// with the largest weight + choice_bias. Whatever the inputs hold, NaN too, a token's experts are valid and distinct.
struct Route {
  Rows in;
  Norm norm;
  Matrix router;
  bool renormalise = false;  // so that the chosen weights add up to 1
  Rows normed;
  Routing routing;
  Score score = Score::softmax;
  const float* bias = nullptr;           // [experts], or none
  const float* choice_bias = nullptr;    // [experts], or none; not with softmax
  const float* expert_scales = nullptr;  // [experts], or none: they multiply the weights, last of all
  // Experts lie in equal groups, and only those of the best groups may be chosen. A group counts as the sum of its two
  // best. Not with softmax.
  int groups = 1;
  int chosen_groups = 1;
  // [vocabulary, chosen], or none: each token's experts, valid and distinct, in place of the best. Row i of `in` is
  // then token i of the step.
  const float* fixed = nullptr;
  ChoiceReviser* reviser = nullptr;  // or none; only for a back end in host memory
};

inline constexpr int expert_group_limit = 32;

// One expert's three matrices.
struct ExpertWeights {
  const std::byte* gate = nullptr;
  const std::byte* up = nullptr;
  const std::byte* down = nullptr;
};

// The experts that became usable since the last look, by index. Each routed expert is named once in each list, and
// in `down` no earlier than in `gate_up`.
struct ExpertArrivals {
  std::span<const int> gate_up;
  std::span<const int> down;
};

// Hands a back end its experts as they come from disk, in the file's own layout.
class ExpertFeed {
 public:
  virtual ~ExpertFeed() = default;
  // Waits for arrivals and writes their entries in the operation's table; false once all were handed out.
  // An expert's weights stay valid until the call after the one that names it in `down`.
  virtual bool next(ExpertArrivals& arrivals) = 0;
  // Called once for each set of arrivals, on the same thread, as soon as any other threads have work.
  virtual void meanwhile() {}
};

// Added to the results of each expert's matrices: [experts, that matrix's rows]. All three, or none.
struct ExpertBiases {
  const float* gate = nullptr;
  const float* up = nullptr;
  const float* down = nullptr;
};

// residual += scale * (the sum of weight * gated_mlp(expert, in) over each token's experts, in router order)
struct MixExperts {
  Rows in;          // as wide as `residual`
  Routing routing;  // in host memory, an expert may be `routed_elsewhere`
  int experts = 0;
  MatrixShape gate;
  MatrixShape up;
  MatrixShape down;
  const ExpertWeights* table = nullptr;  // [experts]
  ExpertFeed* feed = nullptr;            // none where all were placed; only for a back end in host memory
  float scale = 1;
  Rows residual;
  Activation activation;
  ExpertBiases biases;
};

}  // namespace sluice
