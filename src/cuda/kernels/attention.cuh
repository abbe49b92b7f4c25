// What the two attention kernels share: the layout of a page, the preparation of a head, and the online softmax.
//
// A page is [kv_heads][4 key blocks], a key block is the keys of 16 tokens and then their values, and each of those
// is head_size / 16 fragments. A fragment is 16 by 16 halves in the order in which multiply_add takes its `a`: tokens
// by columns for keys, and the transpose for values. So a warp loads one with a single instruction, and needs no
// shared memory. Queries are the `b`, eight at a time, which is about as many heads as share a key.
//
// Kernels are built for a few values of `head_limit`, and serve any head size up to it.
#pragma once

#include <climits>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {

inline constexpr int block_keys = 16;
inline constexpr int page_blocks = page_tokens / block_keys;
inline constexpr int tile_queries = 8;

// Calls `use` with the least head_limit that serves `head_size`.
template <class Use>
void with_head_limit(int head_size, Use use) {
  if (head_size <= 64) {
    use(std::integral_constant<int, 64>{});
  } else if (head_size <= 128) {
    use(std::integral_constant<int, 128>{});
  } else {
    use(std::integral_constant<int, 256>{});
  }
}

// An Attend, with what every thread would otherwise derive from it.
struct AttentionJob {
  Attend op;
  Sequences sequences;
  int heads;
  int kv_heads;
  int group;  // heads to a kv head
  int window;

  AttentionJob(const Attend& attend, const Sequences& all)
      : op(attend),
        sequences(all),
        heads(op.queries.width / op.head_size),
        kv_heads(op.keys.width / op.head_size),
        group(heads / kv_heads),
        window(op.window > 0 ? op.window : INT_MAX) {}

  __device__ __forceinline__ int key_block_bytes() const { return 2 * block_keys * op.head_size * sizeof(half); }

  __device__ __forceinline__ int32_t page_of(const SequenceEntry& sequence, unsigned block) const {
    return sequences.pages[sequence.first_page + block / page_blocks];
  }

  __device__ __forceinline__ std::byte* key_block(uint32_t page, int kv_head, unsigned block) const {
    return op.pages.base + page * op.pages.stride_bytes +
           (kv_head * page_blocks + block % page_blocks) * key_block_bytes();
  }

  __device__ __forceinline__ int first_visible_block(int position) const {
    return max(0, position - (window - 1)) / block_keys;
  }
};

enum class HeadKind { query, key, value };

// A lane takes pairs lane, lane + 32 and so on of a head. These are the columns of one.
__device__ __forceinline__ int2 pair_columns(const Rotary& rotary, int pair) {
  const bool apart = rotary.pairs == RotaryPairs::halves && 2 * pair < rotary.width;
  return apart ? int2{pair, pair + rotary.width / 2} : int2{2 * pair, 2 * pair + 1};
}

// The cosine and sine of a lane's pairs at one position.
template <int head_limit>
struct Turns {
  float2 of_pair[head_limit / 64];

  __device__ __forceinline__ Turns(const Rotary& rotary, int position) {
    constexpr double per_radian = 0.15915494309189535;
    constexpr float coarse = per_radian;
    constexpr float fine = per_radian - coarse;
#pragma unroll
    for (int i = 0; i < head_limit / 64; ++i) {
      const int pair = i * warp_lanes + lane_index();
      of_pair[i] = {1, 0};
      if (2 * pair < rotary.width) {
        // Whole turns are taken off in twice float's precision, since there may be very many.
        const float angle = static_cast<float>(position) * rotary.frequencies[pair];
        const float turn = fmaf(angle, fine, fmaf(angle, coarse, -rintf(angle * coarse)));
        sincospif(2 * turn, &of_pair[i].y, &of_pair[i].x);
        of_pair[i] = {of_pair[i].x * rotary.magnitude, of_pair[i].y * rotary.magnitude};
      }
    }
  }
};

// One head of one token, spread over a warp. The constructor only asks for memory, so that several can wait at once.
template <int head_limit>
class Head {
 public:
  __device__ __forceinline__ Head(const Attend& op, HeadKind kind, int row, int head) : op_(op), kind_(kind) {
    const Rows& rows = kind == HeadKind::query ? op.queries : kind == HeadKind::key ? op.keys : op.values;
    row_ = rows.data + static_cast<size_t>(row) * rows.width;
    const float* values = row_ + head * op.head_size;
    const float* weights = is_normed() ? norm().weight + (spans_row() ? head * op.head_size : 0) : values;
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      const int2 at = pair_columns(op.rotary, min(i * warp_lanes + lane_index(), op.head_size / 2 - 1));
      values_[i] = {values[at.x], values[at.y]};
      weights_[i] = {weights[at.x], weights[at.y]};
    }
  }

  // Norms, clamps and rotates, and calls store(column, number) for each of the lane's.
  template <class Store>
  __device__ __forceinline__ void finish(const Turns<head_limit>& turns, Store store) const {
    const float factor = is_normed() ? norm_factor(norm(), warp_sum(squares())) : 1;
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      const int2 at = pair_columns(op_.rotary, i * warp_lanes + lane_index());
      const float x = clamped(values_[i].x * (is_normed() ? weights_[i].x * factor : 1));
      const float y = clamped(values_[i].y * (is_normed() ? weights_[i].y * factor : 1));
      const float2 turn = kind_ == HeadKind::value ? float2{1, 0} : turns.of_pair[i];
      if (at.y < op_.head_size) {
        store(at.x, __float2half_rn(x * turn.x - y * turn.y));
        store(at.y, __float2half_rn(x * turn.y + y * turn.x));
      }
    }
  }

  // Finishes a key or a value into the key block that holds `position`.
  __device__ __forceinline__ void store_in(std::byte* key_block, int position, const Turns<head_limit>& turns) const {
    const bool is_key = kind_ == HeadKind::key;
    half* fragments = reinterpret_cast<half*>(key_block) + (is_key ? 0 : block_keys * op_.head_size);
    finish(turns, [&](unsigned head_column, half number) {
      const unsigned row = (is_key ? position : head_column) % 16;
      const unsigned column = (is_key ? head_column : position) % 16;
      const unsigned lane = row % 8 * 4 + column % 8 / 2;
      fragments[head_column / 16 * 256 + lane * 8 + column / 8 * 4 + row / 8 * 2 + column % 2] = number;
    });
  }

 private:
  static constexpr int pairs = head_limit / 64;

  __device__ __forceinline__ const Norm& norm() const {
    return kind_ == HeadKind::query ? op_.query_norm : op_.key_norm;
  }
  __device__ __forceinline__ bool is_normed() const { return kind_ != HeadKind::value && norm().weight != nullptr; }
  __device__ __forceinline__ bool spans_row() const { return norm().width != op_.head_size; }

  __device__ __forceinline__ float squares() const {
    float sum = 0;
    if (spans_row()) {
#pragma unroll 2
      for (int column = 8 * lane_index(); column < norm().width; column += 8 * warp_lanes) {
        const Floats x = load_floats(row_ + column);
        sum = dot(x, x, sum);
      }
    } else {
#pragma unroll
      for (int i = 0; i < pairs; ++i) {
        const bool present = 2 * (i * warp_lanes + lane_index()) < op_.head_size;
        sum += present ? values_[i].x * values_[i].x + values_[i].y * values_[i].y : 0;
      }
    }
    return sum;
  }

  __device__ __forceinline__ float clamped(float x) const {
    return op_.clamp > 0 && fabsf(x) > op_.clamp ? copysignf(op_.clamp, x) : x;
  }

  const Attend& op_;
  HeadKind kind_;
  const float* row_;
  float2 values_[pairs];
  float2 weights_[pairs];
};

// A warp's attention for `tiles` times eight queries, over the key blocks that it has seen so far. A lane holds
// queries 2t and 2t + 1 of each tile: the last index of `positions`, `reference` and `sum`.
template <int head_limit, int tiles>
struct RunningAttention {
  static constexpr int fragments = head_limit / 16;
  // Scores are in powers of two. They may exceed `reference` by this much before all is rescaled, which is then rare.
  static constexpr float slack = 8;

  int positions[tiles][2];
  float reference[tiles][2];
  float sum[tiles][2] = {};             // of the weights of this lane's keys
  float out[tiles][fragments][4] = {};  // columns by queries, not yet divided by the sum

  __device__ __forceinline__ RunningAttention() {
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      reference[tile][0] = reference[tile][1] = -1e30F;
    }
  }

  // query(tile, fragment) gives a `b`, which is zero beyond the head. The sequence has `stored` tokens.
  template <class Query>
  __device__ __forceinline__ void add(const AttentionJob& job, const std::byte* key_block, int first_key, int stored,
                                      Query query) {
    const int used = job.op.head_size / 16;
    const uint4* keys = reinterpret_cast<const uint4*>(key_block) + lane_index();
    uint4 values[fragments];
    // Where there are registers for both, values travel together with their keys.
    constexpr bool values_first = tiles == 1 && head_limit <= 128;
    if constexpr (values_first) {
      load(values, keys + used * warp_lanes, used);
    }
    float scores[tiles][4] = {};
    uint4 key_fragments[fragments];
    load(key_fragments, keys, used);
#pragma unroll
    for (int i = 0; i < fragments * tiles; ++i) {
      multiply_add(scores[i % tiles], key_fragments[i / tiles], query(i % tiles, i / tiles));
    }
    if constexpr (!values_first) {
      load(values, keys + used * warp_lanes, used);
    }

    scale_and_mask(scores, job, first_key);
    uint2 weights[tiles];
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      weights[tile] = weigh(tile, scores[tile]);
    }
    if (first_key + block_keys > stored) {
      clear_unstored(values, stored - first_key);
    }
#pragma unroll
    for (int i = 0; i < fragments * tiles; ++i) {
      multiply_add(out[i % tiles][i / tiles], values[i / tiles], weights[i % tiles]);
    }
  }

 private:
  // Fragments beyond the head repeat its last: they meet zeros, or their results are dropped.
  __device__ __forceinline__ static void load(uint4 (&to)[fragments], const uint4* from, int used) {
    constexpr int always_used = head_limit == 64 ? 1 : fragments / 2 + 1;
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      to[i] = from[(i < always_used ? i : min(i, used - 1)) * warp_lanes];
    }
  }

  // A weight of zero does not cancel the NaN that a page may hold beyond its tokens.
  __device__ __forceinline__ static void clear_unstored(uint4 (&values)[fragments], int stored) {
    const auto mask = [&](int key) { return (key < stored ? 0xFFFFU : 0) | (key + 1 < stored ? 0xFFFF0000U : 0); };
    const uint32_t early = mask(2 * lane_in_quad());
    const uint32_t late = mask(2 * lane_in_quad() + 8);
#pragma unroll
    for (uint4& fragment : values) {
      fragment = {fragment.x & early, fragment.y & early, fragment.z & late, fragment.w & late};
    }
  }

  __device__ __forceinline__ void scale_and_mask(float (&scores)[tiles][4], const AttentionJob& job, int first_key) {
    const float scale = job.op.score_scale * 1.44269504F;  // log2(e)
    bool too_large = false;
#pragma unroll
    for (int i = 0; i < 4 * tiles; ++i) {
      const unsigned age = positions[i / 4][i % 2] - (first_key + quad_index() + i % 4 / 2 * 8);
      float& score = scores[i / 4][i % 4];
      score = age < static_cast<unsigned>(job.window) ? score * scale : -INFINITY;
      too_large |= score > reference[i / 4][i % 2] + slack;
    }
    if (__any_sync(all_lanes, too_large)) {
#pragma unroll
      for (int i = 0; i < 2 * tiles; ++i) {
        raise_reference(i / 2, i % 2, warp_max<4>(fmaxf(scores[i / 2][i % 2], scores[i / 2][i % 2 + 2])));
      }
    }
  }

  __device__ __forceinline__ void raise_reference(int tile, int query, float score) {
    const float raised = fmaxf(reference[tile][query], score);
    const float factor = power_of_two(reference[tile][query] - raised);
    reference[tile][query] = raised;
    sum[tile][query] *= factor;
#pragma unroll
    for (float(&fragment)[4] : out[tile]) {
      fragment[query] *= factor;
      fragment[query + 2] *= factor;
    }
  }

  // Scores are keys by queries, as sums; the weights that come back are the same, as a `b`.
  __device__ __forceinline__ uint2 weigh(int tile, float (&scores)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      scores[i] = power_of_two(scores[i] - reference[tile][i % 2]);
      sum[tile][i % 2] += scores[i];
    }
    return {transposed(rounded_pair(scores[0], scores[1])), transposed(rounded_pair(scores[2], scores[3]))};
  }
};

// The `b` for one fragment, from the head of query q.
__device__ __forceinline__ uint2 query_fragment(const half* head, int fragment) {
  const uint32_t* pairs = reinterpret_cast<const uint32_t*>(head) + 8 * fragment + lane_in_quad();
  return {pairs[0], pairs[4]};
}

}  // namespace sluice::cuda
