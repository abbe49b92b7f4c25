// Reads experts straight from pinned host memory, a few rows at a time, and writes them as strips.
//
// That is as fast as the copy engine, needs no second pass, and costs the host one launch for many experts.
#include <algorithm>

#include "cuda/kernels/kernels.h"
#include "cuda/kernels/rearrange.cuh"

namespace sluice::cuda {
namespace {

constexpr int fetch_threads = 256;
constexpr int usual_piece_bytes = 20 * kib;
// Reads over PCIe lose 40% of their speed unless they are aligned to this.
constexpr int line_bytes = 128;

// One of an expert's matrices, cut into pieces of whole rows.
struct FetchedMatrix {
  Strips matrix;
  int row_bytes;
  int placed_rows;  // with the padding
  int piece_rows;
  int pieces;
  uint64_t slot_offset;
};

struct FetchJob {
  FetchedMatrix parts[3];
  int count;
  Crossing experts[most_fetched_experts];
};

// Brings that range into shared memory, and returns where it lies there: at a multiple of 16.
__device__ __forceinline__ const std::byte* load_piece(const std::byte* from, int bytes) {
  extern __shared__ uint4 piece[];
  const int lead = reinterpret_cast<uintptr_t>(from) % line_bytes;
  const int words = ceil_div(lead + bytes, 16);
  for (int word = threadIdx.x; word < words; word += fetch_threads) {
    start_copy(piece + word, from - lead + 16 * word);
  }
  finish_copies();
  __syncthreads();
  // A file may put a tensor at any address, but plain numbers are read 16 bytes at a time.
  for (int first = 0; lead % 16 != 0 && first < words; first += fetch_threads) {
    const int word = first + threadIdx.x;
    uint4 shifted{};
    if (word < words) {
      memcpy(&shifted, reinterpret_cast<const std::byte*>(piece + word) + lead % 16, sizeof(shifted));
    }
    __syncthreads();
    if (word < words) {
      piece[word] = shifted;
    }
    __syncthreads();
  }
  return reinterpret_cast<const std::byte*>(piece + lead / 16);
}

__device__ __forceinline__ void fetch_piece(const FetchedMatrix& part, const std::byte* stored, std::byte* strips,
                                            int first_row) {
  const int bytes = max(min(part.piece_rows, part.matrix.rows - first_row), 0) * part.row_bytes;
  const size_t offset = static_cast<size_t>(min(first_row, part.matrix.rows - 1)) * part.row_bytes;
  const std::byte* rows = load_piece(stored + offset, bytes);
  if (part.matrix.type == TensorType::f32) {
    for (int word = threadIdx.x; word < bytes / 16; word += fetch_threads) {
      reinterpret_cast<uint4*>(strips + offset)[word] = reinterpret_cast<const uint4*>(rows)[word];
    }
  }
  const int row_count = min(part.piece_rows, part.placed_rows - first_row);
  const int groups = row_count * 4 * ceil_div(part.matrix.columns, step_columns);
  with_stored_format(part.matrix.type, [&]<class Format>(Format) {
  // In the order of a strip's slots, so that a warp's stores lie together.
#pragma unroll 1
    for (int i = threadIdx.x; i < groups; i += fetch_threads) {
      const int row = i / 4 % row_count;
      move_group<Format>(part.matrix, strips, rows + row * part.row_bytes, first_row + row,
                         i / 4 / row_count * 4 + i % 4);
    }
  });
  __syncthreads();
}

// A few blocks take turns at the pieces, and leave the rest of the card to the operations.
__global__ __launch_bounds__(fetch_threads, 4) void fetch(const __grid_constant__ FetchJob job) {
  const int expert_pieces = job.parts[0].pieces + job.parts[1].pieces + job.parts[2].pieces;
  for (int index = blockIdx.x; index < job.count * expert_pieces; index += gridDim.x) {
    const Crossing& expert = job.experts[index / expert_pieces];
    int piece = index % expert_pieces;
    int part = 0;
    for (; piece >= job.parts[part].pieces; ++part) {
      piece -= job.parts[part].pieces;
    }
    const std::byte* stored = part == 0 ? expert.from.gate : part == 1 ? expert.from.up : expert.from.down;
    fetch_piece(job.parts[part], stored, expert.slot + job.parts[part].slot_offset, piece * job.parts[part].piece_rows);
  }
}

FetchedMatrix cut_into_pieces(const MatrixShape& shape, uint64_t slot_offset) {
  if (shape.rows == 0) {
    return {};
  }
  const auto row_bytes = static_cast<int>(shape.row_bytes());
  const int placed_rows = shape.type == TensorType::f32 ? shape.rows : round_up(shape.rows, strip_rows);
  const int fitting = std::max(usual_piece_bytes / row_bytes, 1);
  const int rows = fitting < 8 ? fitting : round_down(fitting, 8);  // so that most pieces need no shifting
  return {strips_of(shape), row_bytes, placed_rows, rows, ceil_div(placed_rows, rows), slot_offset};
}

}  // namespace

void prepare_fetch() {
  check(cudaFuncSetAttribute(fetch, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
        "load a kernel");
  check(
      cudaFuncSetAttribute(fetch, cudaFuncAttributeMaxDynamicSharedMemorySize, most_fetched_row_bytes + 2 * line_bytes),
      "give a kernel its shared memory");
}

void launch_fetch(cudaStream_t stream, int blocks, const ExpertShapes& shapes, std::span<const Crossing> experts) {
  const SlotLayout slot = lay_out_slot(shapes);
  FetchJob job{
      {cut_into_pieces(shapes.gate, 0), cut_into_pieces(shapes.up, slot.up), cut_into_pieces(shapes.down, slot.down)},
      static_cast<int>(experts.size())};
  std::copy(experts.begin(), experts.end(), job.experts);
  int piece_bytes = 0;
  for (const FetchedMatrix& part : job.parts) {
    piece_bytes = std::max(piece_bytes, part.piece_rows * part.row_bytes);
  }
  fetch<<<blocks, fetch_threads, piece_bytes + 2 * line_bytes, stream>>>(job);
  check(cudaGetLastError(), "send experts to the GPU");
}

}  // namespace sluice::cuda
