// Where one key-value head lies in a page of attention memory, and how it is stored.
//
// Keys come first, as [head_size, page_tokens], then values, as [page_tokens, head_size]. In 8 bits, each token's key
// scale and then each token's value scale follow.
#pragma once

#include <span>

#include "backend/step.h"
#include "cpu/kernels.h"

namespace sluice::cpu {

// Writes one code in every `stride` bytes, and returns their scale.
Half store_codes(const float* values, int count, int8_t* codes, int stride);

struct HeadPages {
  explicit HeadPages(const Attend& op)
      : size(op.head_size), kv(op.keys.width / size), group(op.queries.width / op.keys.width), pages(op.pages) {}

  std::span<const int32_t> pages_of(const StepSequence& sequence) const {
    return pages.windowed ? sequence.window_pages : sequence.pages;
  }
  Half* start(int page, int kv_head) const {
    return reinterpret_cast<Half*>(pages.base + page * pages.stride_bytes +
                                   kv_head * head_page_bytes(pages.type, size));
  }

  void store(const Kernels& kernels, int page, int kv_head, int slot, const float* key, const float* value) const;
  // The keys and values of the page's first `tokens` in half precision: where they lie, or else widened into `room`.
  const Half* halves(const Kernels& kernels, int page, int kv_head, int tokens, Half* room) const;

  int size;
  int kv;
  int group;  // query heads for each key-value head
  KeyValuePages pages;
};

}  // namespace sluice::cpu
