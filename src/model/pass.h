// What a block works with during one pass through the model.
#pragma once

#include <functional>
#include <span>

#include "backend/backend.h"
#include "model/weight.h"

namespace sluice {

struct RoutedExperts;
struct Pass;

// Sees each layer's choice of experts: [tokens, chosen].
using RoutingObserver = std::function<void(int layer, std::span<const int32_t> experts)>;

// Brings a layer's experts to the back end, from wherever they are kept.
class ExpertSupply {
 public:
  virtual ~ExpertSupply() = default;
  // Where a layer's routing is to be written if it is to outlive the step, or null.
  virtual int32_t* keep_routing(const RoutedExperts& /*block*/, int /*tokens*/) { return nullptr; }
  // Completes `op` with the experts' weights and runs it.
  virtual void mix(const RoutedExperts& block, MixExperts op, Pass& pass) = 0;
};

// What the blocks of a model need between them. Each block adds its own part.
struct Needs {
  StepLimits limits;        // the model's extents; those of the step are left at 0
  uint64_t row_bytes = 0;   // the most temporary bytes that any block takes for one token
  uint64_t page_bytes = 0;  // attention memory for `page_tokens` tokens, over all layers
};

struct Pass {
  // The most pieces that one block may `take`; each is rounded up to `alignment`.
  static constexpr uint64_t most_takes = 8;
  static constexpr uint64_t alignment = 256;

  Backend& backend;
  ExpertSupply* experts;
  std::span<const Matrix> weights;
  Rows residual;           // [tokens, width]
  std::byte* temporary;    // free for the block at hand
  KeyValuePages pages;     // the shares that no block has taken yet
  bool last_has_all_rows;  // false where the last block will run on the output rows alone

  const Matrix& matrix(Weight weight) const { return weights[weight.index]; }
  const float* floats(Weight weight) const {
    return weight ? reinterpret_cast<const float*>(matrix(weight).data) : nullptr;
  }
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

  // The block's share of every page.
  KeyValuePages take_pages(uint64_t bytes) {
    const KeyValuePages taken = pages;
    pages.base += bytes;
    return taken;
  }
};

}  // namespace sluice
