// Attention for sequences with several new tokens: one kernel stores all their keys and values, and a second attends.
//
// The queries of a kv head are numbered token by token, so any ratio of heads fills the tensor cores. Each warp takes
// a few of them through all their keys, with no barrier; the warps of a block share those keys through the L1 cache.
#include "cuda/kernels/attention.cuh"

namespace sluice::cuda {
namespace {

constexpr int prepare_warps = 8;
constexpr int chunk_warps = 4;

// As many as the registers hold.
template <int head_limit>
constexpr int warp_tiles = head_limit <= 128 ? 2 : 1;

struct ChunkJob {
  AttentionJob attention;
  half* queries;  // [tokens, heads * head_size]
};

// Blocks: [most tokens, sequences].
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

  for (int head = warp_index(); head < job.heads; head += prepare_warps) {
    half* query = chunk_job.queries + (static_cast<size_t>(row) * job.heads + head) * op.head_size;
    Head<head_limit>(op, HeadKind::query, row, head).store_query(query, growth, turns);
  }
  for (int i = warp_index(); i < 2 * job.kv_heads; i += prepare_warps) {
    Head<head_limit>(op, i % 2 == 0 ? HeadKind::key : HeadKind::value, row, i / 2)
        .store_in(op.pages.type, job.key_block(page, i / 2, position / block_keys), position, turns);
  }
}

// Blocks: [query blocks * kv heads, sequences, slices], the latest queries first, since they take longest.
template <int head_limit, PageType type>
__global__ __launch_bounds__(chunk_warps* warp_lanes,
                             head_limit <= 128 ? 3 : 2) void attend_chunk(Stamp stamp,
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
  const int first_query = (query_block * chunk_warps + warp_index()) * tiles * tile_queries;
  const int queries = sequence.tokens * job.group;
  if (first_query >= queries) {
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
  int32_t page = job.page_of(sequence, first_block);
#pragma unroll 1
  for (int block = first_block; block <= last_block; ++block) {
    const std::byte* current = job.key_block(page, kv_head, block);
    page = job.page_of(sequence, min(block + 1, last_block));
    running.add(
        job, current, block * block_keys, sequence.position + sequence.tokens,
        [&](int tile, int fragment) { return query_fragments[tile][fragment]; }, query_head, position_of);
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

}  // namespace

void launch_attend_chunks(Launcher& launcher, const Attend& op, const Sequences& sequences, Eight* queries) {
  const ChunkJob job{AttentionJob(op, sequences), reinterpret_cast<half*>(queries)};
  with_head_limit_and_page_type(op, [&](auto head_limit, auto type) {
    launcher.launch(prepare_heads<head_limit()>, {dim3(sequences.most_tokens, sequences.count), prepare_warps}, job);
    const int block_queries = chunk_warps * warp_tiles<head_limit()> * tile_queries;
    const int query_blocks = ceil_div(sequences.most_tokens * job.attention.group, block_queries);
    launcher.launch(attend_chunk<head_limit(), type()>,
                    {dim3(query_blocks * job.attention.kv_heads, sequences.count, job.attention.slices), chunk_warps, 0,
                     KernelKind::lengthy_using_l1_cache},
                    job);
  });
}

}  // namespace sluice::cuda
