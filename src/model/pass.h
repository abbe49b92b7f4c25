// What a block works with during one pass through the model.
#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "backend/backend.h"
#include "base/sizes.h"
#include "model/weight.h"

namespace sluice {

struct RoutedExperts;
struct Pass;
class StateJournal;

// Sees each layer's choice of experts: [tokens, chosen].
using RoutingObserver = std::function<void(int layer, std::span<const int32_t> experts)>;

// Brings a layer's experts to the back end, from wherever they are kept.
class ExpertSupply {
 public:
  virtual ~ExpertSupply() = default;
  // Where a layer's routing is to be written if it is to outlive the step, or null.
  virtual int32_t* keep_routing(const RoutedExperts& /*block*/, int /*tokens*/) { return nullptr; }
  // Who has the last word on a layer's choice of experts, or null.
  virtual ChoiceReviser* reviser(const RoutedExperts& /*block*/, int /*tokens*/) { return nullptr; }
  // Completes `op` with the experts' weights and runs it.
  virtual void mix(const RoutedExperts& block, MixExperts op, Pass& pass) = 0;
};

// What the blocks of a model need between them. Each block adds its own part.
struct Needs {
  StepLimits limits;                   // the model's extents; those of the step are left at 0
  PageType page_type = PageType::f16;  // as the model has it
  uint64_t row_bytes = 0;              // the most temporary bytes that any block takes for one token
  uint64_t page_bytes = 0;         // attention memory for `page_tokens` tokens, over all layers that keep every token
  uint64_t window_page_bytes = 0;  // the same for those that keep a window
  int window_tokens = 0;           // the longest of those windows, the token itself included
  uint64_t state_bytes = 0;        // of one sequence, over all layers; each share is a multiple of 64
  int streams = 0;                 // where a model has several residual streams
  int carried_words = 0;           // of 32 bits, for each token: what a block leaves for a later one

  uint64_t journal_bytes = 0;  // over all layers: see StateJournal

  // A block takes this many floats for each token.
  void add_rows(uint64_t floats) { row_bytes = std::max(row_bytes, sizeof(float) * floats); }
};

// Null for a weight that the model does not have.
inline const float* floats_of(std::span<const Matrix> weights, Weight weight) {
  return weight ? reinterpret_cast<const float*>(weights[weight.index].data) : nullptr;
}

struct Pass {
  // The most pieces that one block may `take`; each is rounded up to `alignment`.
  static constexpr uint64_t most_takes = 24;
  static constexpr uint64_t alignment = 256;
  static constexpr uint64_t rows_bytes(int count, int width) {
    return round_up(sizeof(float) * count * width, alignment);
  }

  Backend& backend;
  ExpertSupply* experts;
  std::span<const Matrix> weights;
  Rows residual;         // [tokens, width]
  std::byte* temporary;  // free for the block at hand
  // The shares that no block has taken yet.
  KeyValuePages pages;
  KeyValuePages window_pages;
  StateSlots state;
  bool last_has_all_rows;  // false where the last block will run on the output rows alone
  // These outlive a block, and pass from one stage to the next.
  float* streams = nullptr;         // [tokens, Needs::streams * width]
  std::byte* carried = nullptr;     // [tokens, Needs::carried_words]
  StateJournal* journal = nullptr;  // only in a step that verifies drafts

  const Matrix& matrix(Weight weight) const { return weights[weight.index]; }
  const float* floats(Weight weight) const { return floats_of(weights, weight); }
  Norm norm(const RmsNorm& norm) const {
    return {floats(norm.weight), norm.weight ? matrix(norm.weight).shape.columns : 0, norm.epsilon};
  }

  // Room for `width` values of each token, until the block ends.
  template <class T>
  T* take(int width) {
    auto* taken = reinterpret_cast<T*>(temporary);
    temporary += (sizeof(T) * width * residual.count + alignment - 1) / alignment * alignment;
    return taken;
  }
  Rows take_rows(int width) { return {take<float>(width), residual.count, width}; }
  Rows take_zeros(int width) {
    const Rows rows = take_rows(width);
    backend.blend({.out = rows});
    return rows;
  }

  // The block's share of every page or slot.
  KeyValuePages take_pages(uint64_t bytes) { return take_share(pages, bytes); }
  KeyValuePages take_window_pages(uint64_t bytes) { return take_share(window_pages, bytes); }
  StateSlots take_state(uint64_t bytes) { return take_share(state, bytes); }

  Projection projection(const Linear& linear, const Rows& out) const {
    return {.matrix = matrix(linear.matrix), .bias = floats(linear.bias), .out = out};
  }
  // out = linear(norm(in))
  void project(const Rows& in, const RmsNorm& in_norm, const Linear& linear, const Rows& out) const {
    const Projection only = projection(linear, out);
    backend.project({in, norm(in_norm), {&only, 1}});
  }
  // residual += scale * linear(in)
  void add_projection(const Rows& in, const Linear& linear, float scale = 1) const {
    const Projection only{matrix(linear.matrix), floats(linear.bias), scale, true, residual};
    backend.project({in, {}, {&only, 1}});
  }

 private:
  template <class Shares>
  static Shares take_share(Shares& rest, uint64_t bytes) {
    const Shares taken = rest;
    rest.base += bytes;
    return taken;
  }
};

}  // namespace sluice
