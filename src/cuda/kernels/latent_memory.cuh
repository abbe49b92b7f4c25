// How kernels find a sequence's latent rows.
#pragma once

#include "cuda/kernels/latent_kernels.h"
#include "cuda/kernels/primitives.cuh"

namespace sluice::cuda {

__device__ __forceinline__ std::byte* latent_row(const LatentMemory& memory, const Sequences& sequences,
                                                 const SequenceEntry& entry, int row) {
  return memory.row_at(sequences.pages + (memory.pages.windowed ? entry.first_window_page : entry.first_page), row);
}

}  // namespace sluice::cuda
