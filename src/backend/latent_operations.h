// The operations of latent attention, where all heads share one stored row for a token or for a run of tokens.
#pragma once

#include <algorithm>

#include "backend/operations.h"
#include "backend/stream_operations.h"
#include "base/sizes.h"

namespace sluice {

// The most that any back end handles.
inline constexpr int latent_row_limit = 576;
inline constexpr int latent_value_limit = 512;
inline constexpr int index_head_limit = 64;
inline constexpr int index_key_limit = 128;

// In 8 bits, a row is its codes and then a half-precision scale for each group of them. Its parts differ in size too
// much to share one.
inline constexpr int latent_group = 32;

// One layer's rows of `width` numbers. Row r stands for the `ratio` tokens from r * ratio on, and lies in the page of
// the last of them, so that a page depends on no later token. Beyond its rows, a page may hold anything.
struct LatentMemory {
  KeyValuePages pages;
  int width = 0;  // 0 where there is no such memory
  int ratio = 1;
  int window = 0;  // a token sees this many rows, its own included; 0 for all

  constexpr int row_bytes() const {
    return pages.type == PageType::f16 ? 2 * width : round_up(width + 2 * ceil_div(width, latent_group), 16);
  }
  constexpr uint64_t share_bytes() const { return round_up(row_bytes() * ceil_div(page_tokens, ratio), 64); }

  // The rows that the token at `position` sees.
  constexpr int first_seen(int position) const { return window > 0 ? std::max(0, position + 1 - window) : 0; }
  constexpr int end_seen(int position) const { return width > 0 ? (position + 1) / ratio : 0; }

  // `page_table` is that of the row's sequence.
  constexpr std::byte* row_at(const int32_t* page_table, int row) const {
    const int last_token = (row + 1) * ratio - 1;
    return pages.base + page_table[last_token / page_tokens] * pages.stride_bytes +
           last_token % page_tokens / ratio * row_bytes();
  }
};

// Each head has its own matrix: out head = matrix of that head * the first values of in head. The heads of `in` may be
// longer than the matrix is wide.
struct ProjectHeads {
  Rows in;
  int heads = 0;
  Matrix matrix;  // [heads * out head size, columns]
  Rows out;
};

// In place, on each head of each token of the step: an RMS norm with no weight, and then the rotation of its values
// from `rotary_start` on.
struct RotateHeads {
  Rows rows;
  int head_size = 0;
  float norm_epsilon = 0;  // 0 for no norm
  Rotary rotary;
  int rotary_start = 0;
  bool backwards = false;  // by minus the token's position
};

// How tokens become one row: each value is the mean of the tokens' values, weighted by the softmax of their gates.
// With overlap, inputs are twice as wide: a token gives its second half to its own row, and its first to the next.
struct Pooling {
  const float* gates = nullptr;          // as the values; none where a row is one token's values
  const float* position_bias = nullptr;  // [ratio, width of the values]: for the gates, by a token's place in its run
  bool overlaps = false;
  // The softmaxes of the rows that have begun and not ended: [open_rows()][peaks, totals, sums][width] floats.
  StateSlots state;

  constexpr int open_rows() const { return overlaps ? 2 : 1; }
  constexpr uint64_t state_bytes(int width) const { return sizeof(float) * open_rows() * 3 * width; }
};

// Stores each row that the step completes: pooled, normed, and rotated to the position of its first token.
struct StoreLatents {
  Rows values;
  Pooling pooling;
  Norm norm;                         // of the row's first `norm.width` values
  const float* norm_bias = nullptr;  // with one, the norm subtracts the mean first, and adds this last
  Rotary rotary;
  int rotary_start = 0;
  LatentMemory memory;

  constexpr int first_token_of(int row) const { return std::max(0, row + 1 - pooling.open_rows()) * memory.ratio; }
  constexpr int end_token_of(int row) const { return (row + 1) * memory.ratio; }
  constexpr int first_column(int row, int token) const {
    return pooling.overlaps && token >= row * memory.ratio ? memory.width : 0;
  }

  // Calls work(row) for the rows that fall to `task`, of those that a sequence's new tokens add to. There are at most
  // as many tasks as tokens. Task 0 alone has rows that use the state, and has those that read it first.
  template <class Work>
  constexpr void for_rows_of_task(int task, int position, int tokens, const Work& work) const {
    const int first_whole = position / memory.ratio + pooling.open_rows();
    const int first_open = (position + tokens) / memory.ratio;
    const int end = (position + tokens - 1) / memory.ratio + pooling.open_rows();
    const int own_end = task == 0 ? end : std::min(first_whole + task, first_open);
    for (int row = task == 0 ? position / memory.ratio : first_whole + task - 1; row < own_end;) {
      work(row++);
      row = row == first_whole ? std::max(row, first_open) : row;
    }
  }
};

// The rows that each token of the step attends to, in rising order. A token that sees no more than `count` attends to
// them all, and its entries mean nothing.
struct ChosenRows {
  int32_t* rows = nullptr;  // [tokens, count]; none where every token attends to all
  int count = 0;

  constexpr bool narrows(int rows_seen) const { return rows != nullptr && rows_seen > count; }
};

// Scores each key that a token sees by the sum over heads of weight * max(0, query . key), and chooses the best. A tie
// goes to the earlier row. Whatever the inputs hold, NaN too, the chosen rows are valid and distinct.
struct ChooseLatents {
  Rows queries;       // [tokens, heads * keys.width]
  Rows weights;       // [tokens, heads]
  LatentMemory keys;  // in half precision
  ChosenRows chosen;
};

// Orders scores as numbers do, and gives NaN a place too.
constexpr uint32_t rank_of_score(uint32_t bits) { return bits >> 31 != 0 ? ~bits : bits | 1U << 31; }

// Attention for every token of the step, in one softmax over the rows of both memories. A row is the key of every
// head, and its first `value_width` numbers are the value. The step's rows must have been stored.
struct AttendLatents {
  Rows queries;  // [tokens, heads * value_width], which the results replace
  Rows tails;    // where rows are wider than values: each head here ends with the rest of that head's query
  int heads = 0;
  float score_scale = 1;
  const float* sinks = nullptr;  // [heads]: one more score, whose value is zero
  LatentMemory recent;           // the one with a window, if any
  LatentMemory distant;
  ChosenRows chosen;  // of `distant`

  constexpr int value_width() const { return queries.width / heads; }
  constexpr int row_width() const { return std::max(recent.width, distant.width); }
};

// Backend::latent gives these. They run in order with the back end's other operations.
class LatentOperations {
 public:
  virtual ~LatentOperations() = default;

  virtual void project_heads(const ProjectHeads& op) = 0;
  virtual void rotate_heads(const RotateHeads& op) = 0;
  virtual void store(const StoreLatents& op) = 0;
  virtual void choose(const ChooseLatents& op) = 0;
  virtual void attend(const AttendLatents& op) = 0;
  virtual void open_streams(const OpenStreams& op) = 0;
  virtual void close_streams(const CloseStreams& op) = 0;
};

}  // namespace sluice
