// The memory that operations use between their kernels, carved out of one buffer.
#pragma once

#include <cstdint>
#include <span>

#include "backend/step.h"
#include "cuda/kernels/kernels.h"

namespace sluice::cuda {

struct Scratch {
  std::span<int32_t> step_table;
  std::span<Eight> staged_eights;  // a product's input, or attention's queries
  std::span<float> staged_factors;
  std::span<float> gates;           // [tokens, mlp_width] or [pairs, expert_width]
  std::span<float> ups;             // as gates
  std::span<float> expert_outputs;  // [pairs, width]
  std::span<float> scores;          // [tokens, experts]
  std::span<int32_t> grouped_pairs;
  std::span<PairTile> pair_tiles;
  std::span<float> split_parts;
  std::span<std::byte> latent;  // each operation of latent attention lays it out in its own way
  uint64_t bytes = 0;

  StagedRows staged(const Rows& rows) const;
};

// With no `base`, only `bytes` means anything. The memory must be zeroed before its first use.
Scratch lay_out_scratch(const StepLimits& limits, int multiprocessors, std::byte* base = nullptr);

[[noreturn]] void fail_beyond_limits();

// The start of `region`, which must have room for rows * width elements.
template <class T>
T* with_room(std::span<T> region, size_t rows, size_t width = 1) {
  if (rows * width > region.size()) {
    fail_beyond_limits();
  }
  return region.data();
}

}  // namespace sluice::cuda
