// Attention for sequences with several new tokens: one kernel stores all their keys and values, and a second attends.
//
// The queries of a kv head are numbered token by token, so any ratio of heads fills the tensor cores. Each warp takes
// a few of them through all their keys. The warps of a block share those in shared memory, where the next few key
// blocks arrive while the last are attended.
#include "cuda/kernels/attention.cuh"

namespace sluice::cuda {
namespace {

constexpr int prepare_warps = 8;
constexpr int chunk_warps = 6;

// As many as the registers hold.
template <int head_limit>
constexpr int warp_tiles = head_limit <= 128 ? 2 : 1;

struct ChunkJob {
  AttentionJob attention;
  half* queries;   // [tokens, heads * head_size], or none to leave them as they are
  int run_blocks;  // key blocks that arrive together: 1, 2 or 4, so that they share a page
};

// Blocks: [most tokens, sequences]. The warps take turns at the heads, and ask for each a turn before they need it.
template <int head_limit>
__global__ __launch_bounds__(prepare_warps* warp_lanes) void prepare_heads(Stamp stamp,
                                                                           const __grid_constant__ ChunkJob chunk_job) {
  const AttentionJob& job = chunk_job.attention;
  const Attend& op = job.op;
  let_next_start();
  const SequenceEntry sequence = job.sequence_at(blockIdx.y);
  if (blockIdx.x >= sequence.tokens) {
    return;
  }
  const int row = sequence.first_row + blockIdx.x;
  const int position = sequence.position + blockIdx.x;
  const int32_t page = job.page_of(sequence, position / block_keys);
  const Turns<head_limit> turns(op.rotary, position);
  const float growth = job.growth_at(position);
  await_previous(stamp);

  // Keys and values in turn, and then queries.
  const int stored = 2 * job.kv_heads;
  const int count = stored + (chunk_job.queries != nullptr ? job.heads : 0);
  const auto ask_for = [&](int index) {
    const int i = min(index, count - 1);
    const HeadKind kind = i >= stored ? HeadKind::query : i % 2 == 0 ? HeadKind::key : HeadKind::value;
    return Head<head_limit>(op, kind, row, i >= stored ? i - stored : i / 2);
  };
  Head<head_limit> next = ask_for(warp_index());
#pragma unroll 1
  for (int i = warp_index(); i < count; i += prepare_warps) {
    Head<head_limit> head = next;
    next = ask_for(i + prepare_warps);
    if (i < stored) {
      head.store_in(op.pages.type, job.key_block(page, i / 2, position / block_keys), position, turns);
    } else {
      head.store_query(chunk_job.queries + (static_cast<size_t>(row) * job.heads + i - stored) * op.head_size, growth,
                       turns);
    }
  }
}

// Blocks: [query blocks * kv heads, sequences, slices], the latest queries first, since they take longest.
template <int head_limit, PageType type>
__global__ __launch_bounds__(chunk_warps* warp_lanes,
                             warp_tiles<head_limit>) void attend_chunk(Stamp stamp,
                                                                       const __grid_constant__ ChunkJob chunk_job) {
  constexpr int tiles = warp_tiles<head_limit>;
  constexpr int fragments = slice_limit<head_limit> / 16;
  const AttentionJob& job = chunk_job.attention;
  const Attend& op = job.op;
  let_next_start();
  await_previous(stamp);
  const SequenceEntry sequence = job.sequence_at(blockIdx.y);
  const int kv_head = blockIdx.x % job.kv_heads;
  const int query_block = (gridDim.x - 1 - blockIdx.x) / job.kv_heads;
  constexpr int warp_queries = tiles * tile_queries;
  const int block_first_query = query_block * warp_count() * warp_queries;
  const int first_query = block_first_query + warp_index() * warp_queries;
  const int queries = sequence.tokens * job.group;
  if (block_first_query >= queries) {
    return;
  }
  // Of the warp's ith query. Those beyond the sequence repeat its last.
  const auto token_of = [&](int i) { return min(first_query + i, queries - 1) / job.group; };
  const auto head_of = [&](int i) { return kv_head * job.group + min(first_query + i, queries - 1) % job.group; };
  const auto offset_of = [&](int i) {
    return (static_cast<size_t>(sequence.first_row + token_of(i)) * job.heads + head_of(i)) * op.head_size;
  };
  const auto position_of = [&](int i) { return sequence.position + token_of(i); };
  const int last_position = position_of(tiles * tile_queries - 1);

  RunningAttention<head_limit, type, tiles> running(job, blockIdx.z, position_of(0), last_position);
  uint2 query_fragments[tiles][fragments];
#pragma unroll
  for (int tile = 0; tile < tiles; ++tile) {
    const half* head = chunk_job.queries + offset_of(tile * tile_queries + quad_index());
#pragma unroll
    for (int i = 0; i < fragments; ++i) {
      query_fragments[tile][i] = 16 * i < op.head_size ? query_fragment(head, i) : uint2{};
    }
  }

  const int first_block = job.first_visible(position_of(0)) / block_keys;
  const int last_block = last_position / block_keys;
  const half* const query_head = chunk_job.queries + offset_of(quad_index());
  // Those of the whole block, in whole runs.
  const int run_blocks = chunk_job.run_blocks;
  const int run_bytes = run_blocks * job.key_block_bytes;
  const int first_run = job.first_visible(position_of(block_first_query - first_query)) / block_keys & -run_blocks;
  const int last_run = position_of(block_first_query - first_query + warp_count() * warp_queries - 1) / block_keys;
  const auto run_at = [&](int block) {
    return job.key_block(job.page_of(sequence, min(block, last_run)), kv_head, block);
  };
  const auto start_run = [&](std::byte* to, const std::byte* from) {
#pragma unroll 4
    for (int offset = 16 * threadIdx.x; offset < run_bytes; offset += 16 * blockDim.x) {
      start_copy(to + offset, from + offset);
    }
  };
  start_run(dynamic_shared_memory(), run_at(first_run));
  const std::byte* next = run_at(first_run + run_blocks);
#pragma unroll 1
  for (int run = first_run, offset = 0; run <= last_run; run += run_blocks, offset = run_bytes - offset) {
    finish_copies();
    __syncthreads();
    if (run + run_blocks <= last_run) {
      start_run(dynamic_shared_memory() + run_bytes - offset, next);
      next = run_at(run + 2 * run_blocks);
    }
#pragma unroll 1
    for (int block = max(run, first_block); block <= min(run + run_blocks - 1, last_block); ++block) {
      running.add(
          job, dynamic_shared_memory() + offset + (block - run) * job.key_block_bytes, block * block_keys,
          sequence.position + sequence.tokens, [&](int tile, int fragment) { return query_fragments[tile][fragment]; },
          query_head, position_of);
    }
  }

#pragma unroll
  for (int own = 0; own < 2 * tiles; ++own) {
    const int query = own / 2 * tile_queries + 2 * lane_in_quad() + own % 2;
    const float sunk = job.sink_weight(head_of(query), running.reference[own / 2][own % 2]);
    const float factor = __fdividef(1, warp_sum<4>(running.sum[own / 2][own % 2]) + sunk);
    float* out = op.out.data + offset_of(query) + running.first_column + quad_index();
#pragma unroll
    for (int i = 0; i < 2 * fragments; ++i) {
      if (first_query + query < queries && 8 * i < op.head_size) {
        out[8 * i] = running.out[own / 2][i / 2][i % 2 * 2 + own % 2] * factor;
      }
    }
  }
}

void launch_prepare(Launcher& launcher, const ChunkJob& job) {
  const Sequences& sequences = job.attention.sequences;
  with_head_limit_and_page_type(job.attention.op, [&](auto head_limit, auto /*type*/) {
    launcher.launch(prepare_heads<head_limit()>, {dim3(sequences.most_tokens, sequences.count), prepare_warps}, job);
  });
}

}  // namespace

void launch_store_keys(Launcher& launcher, const Attend& op, const Sequences& sequences) {
  launch_prepare(launcher, {AttentionJob(op, sequences)});
}

void launch_attend_chunks(Launcher& launcher, const Attend& op, const Sequences& sequences, Eight* queries) {
  ChunkJob job{AttentionJob(op, sequences), reinterpret_cast<half*>(queries), page_blocks};
  const auto shared_bytes = [&] { return 2 * job.run_blocks * job.attention.key_block_bytes; };
  while (job.run_blocks > 1 && shared_bytes() > launcher.shared_bytes() / 3) {
    job.run_blocks /= 2;
  }
  launch_prepare(launcher, job);
  with_head_limit_and_page_type(op, [&](auto head_limit, auto type) {
    const int block_queries = chunk_warps * warp_tiles<head_limit()> * tile_queries;
    const int query_blocks = ceil_div(sequences.most_tokens * job.attention.group, block_queries);
    launcher.launch(attend_chunk<head_limit(), type()>,
                    {dim3(query_blocks * job.attention.kv_heads, sequences.count, job.attention.slices), chunk_warps,
                     shared_bytes(), KernelKind::lengthy},
                    job);
  });
}

}  // namespace sluice::cuda
