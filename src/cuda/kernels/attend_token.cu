// All of attention in one kernel, for sequences with a single new token.
//
// A block serves up to eight heads that share a kv head, so each key is read once, and its warps take turns at the
// key blocks. A long sequence is split over several blocks, and the last of them to finish merges their parts. The
// kernel decides how many from the position, so one recording serves all short sequences, and one all others.
#include <algorithm>

#include "cuda/kernels/attention.cuh"

namespace sluice::cuda {
namespace {

// A warp also prepares, and later merges, one query.
constexpr int token_warps = tile_queries;
// A warp asks for its key blocks this many turns ahead.
constexpr int prefetch_turns = 4;

// A slice of one query's attention over some of the keys.
template <int head_limit>
struct alignas(16) Part {
  float out[slice_limit<head_limit>];
  float reference;
  float sum;
};
static_assert(sizeof(Part<head_size_limit>[tile_queries]) == split_part_floats * sizeof(float));

template <int head_limit>
struct TokenMemory {
  Part<head_limit> parts[token_warps][tile_queries];
  // The padding puts each query in its own banks.
  alignas(16) half queries[tile_queries][head_limit + 8];
  bool is_last;
};

struct TokenJob {
  AttentionJob attention;
  SplitScratch scratch;
  int query_tiles;  // to a kv head
};

template <int head_limit, PageType type>
__device__ __forceinline__ void publish(const RunningAttention<head_limit, type, 1>& running,
                                        Part<head_limit> (&parts)[tile_queries]) {
#pragma unroll
  for (int query = 0; query < 2; ++query) {
    Part<head_limit>& part = parts[2 * lane_in_quad() + query];
    part.sum = warp_sum<4>(running.sum[0][query]);
    part.reference = running.reference[0][query];
#pragma unroll
    for (int i = 0; i < slice_limit<head_limit> / 8; ++i) {
      part.out[8 * i + quad_index()] = running.out[0][i / 2][i % 2 * 2 + query];
    }
  }
}

// A warp merges its query's parts, of which there are at most 32, into another part, or else into the result.
template <int head_limit>
__device__ __forceinline__ void merge(const Part<head_limit> (*parts)[tile_queries], int count, const AttentionJob& job,
                                      int head, Part<head_limit>* merged, float* result) {
  const int columns = min(job.op.head_size, slice_limit<head_limit>);
  const int query = warp_index();
  const bool present = lane_index() < count;
  const float own_reference = present ? parts[lane_index()][query].reference : -INFINITY;
  const float own_sum = present ? parts[lane_index()][query].sum : 0;
  const float reference = warp_max(own_reference);
  float weight = power_of_two(own_reference - reference);
  const float sum = warp_sum(weight * own_sum);
  if (merged != nullptr) {
    merged->reference = reference;
    merged->sum = sum;
  } else {
    weight = __fdividef(weight, sum + job.sink_weight(head, reference));
  }

#pragma unroll
  for (int first = 0; first < slice_limit<head_limit>; first += 4 * warp_lanes) {
    const int column = first + 4 * lane_index();
    float4 total{};
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const float4 term = *reinterpret_cast<const float4*>(&parts[i][query].out[min(column, columns - 4)]);
      const float factor = __shfl_sync(all_lanes, weight, i);
      total = {fmaf(term.x, factor, total.x), fmaf(term.y, factor, total.y), fmaf(term.z, factor, total.z),
               fmaf(term.w, factor, total.w)};
    }
    if (column < columns) {
      *reinterpret_cast<float4*>((merged != nullptr ? merged->out : result) + column) = total;
    }
  }
}

// Whether every other block that counts on `arrivals` has been here. If so, their writes are visible.
__device__ __forceinline__ bool arrives_last(uint32_t* arrivals, int blocks, bool& shared_verdict) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    shared_verdict = atomicInc(arrivals, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return shared_verdict;
}

// Blocks: [kv heads * query tiles * slices, sequences, most splits].
template <int head_limit, PageType type>
__global__ __launch_bounds__(token_warps* warp_lanes,
                             head_limit <= 128 ? 2 : 1) void attend_token(Stamp stamp,
                                                                          const __grid_constant__ TokenJob token_job) {
  extern __shared__ uint4 shared_memory[];
  auto& memory = *reinterpret_cast<TokenMemory<head_limit>*>(shared_memory);
  const AttentionJob& job = token_job.attention;
  const Attend& op = job.op;

  const SequenceEntry sequence = job.sequence_at(blockIdx.y);
  const int first_block = job.first_visible(sequence.position) / block_keys;
  const int last_block = sequence.position / block_keys;
  const int blocks = last_block - first_block + 1;
  const int splits =
      blocks * block_keys <= long_sequence_tokens ? 1 : min(static_cast<int>(gridDim.z), ceil_div(blocks, token_warps));
  const int split = blockIdx.z;
  if (split >= splits) {
    return;
  }
  const int warp = warp_index();
  const int slices = head_limit > head_slice_limit ? job.slices : 1;
  const int kv_head = blockIdx.x / slices / token_job.query_tiles;
  const int head_in_group = blockIdx.x / slices % token_job.query_tiles * tile_queries + warp;
  const int head = kv_head * job.group + min(head_in_group, job.group - 1);
  const int stride = splits * token_warps;
  const int own_first_block = first_block + split * token_warps + warp;
  const auto page_of = [&](int block) { return job.page_of(sequence, min(block, last_block)); };
  const auto prefetch_block = [&](int32_t page, int block) {
    if (block <= last_block) {
      prefetch(job.key_block(page, kv_head, block), job.key_block_bytes);
    }
  };

  // All that needs nothing from the previous kernel.
  int32_t pages[prefetch_turns];
#pragma unroll
  for (int turn = 0; turn < prefetch_turns; ++turn) {
    pages[turn] = page_of(own_first_block + turn * stride);
  }
#pragma unroll
  for (int turn = 0; turn < prefetch_turns; ++turn) {
    prefetch_block(pages[turn], own_first_block + turn * stride);
  }
  if (warp < 3 && split == 0) {
    prefetch_norm(warp == 0 ? op.query_norm : warp == 1 ? op.key_norm : op.value_norm);
  }
  if (op.sinks != nullptr) {
    prefetch_line(op.sinks + head);
  }
  for (int column = op.head_size + lane_index(); column < slice_limit<head_limit>; column += warp_lanes) {
    memory.queries[warp][column] = __ushort_as_half(0);
  }
  const Turns<head_limit> turns(op.rotary, sequence.position);
  const float growth = job.growth_at(sequence.position);
  std::byte* const newest_block = job.key_block(page_of(last_block), kv_head, last_block);
  RunningAttention<head_limit, type, 1> running(job, blockIdx.x % slices, sequence.position, sequence.position);
  await_previous(stamp);
  let_next_start();

  // The new key and value are stored by the block that will read them.
  Head<head_limit> query(op, HeadKind::query, sequence.first_row, head);
  Head<head_limit> newest(op, warp == 0 ? HeadKind::key : HeadKind::value, sequence.first_row, kv_head);
  if (warp < 2 && (blocks - 1) % stride / token_warps == split) {
    newest.store_in(type, newest_block, sequence.position, turns);
  }
  query.store_query(memory.queries[warp], growth, turns);
  __syncthreads();

  const half* const query_head = memory.queries[quad_index()];
  int32_t page = pages[0];
#pragma unroll 1
  for (int block = own_first_block; block <= last_block; block += stride) {
    const std::byte* current = job.key_block(page, kv_head, block);
    page = page_of(block + stride);
    const int32_t page_ahead = page_of(block + prefetch_turns * stride);
    running.add(
        job, current, block * block_keys, sequence.position + 1,
        [&](int, int fragment) { return query_fragment(query_head, fragment); }, query_head,
        [&](int) { return sequence.position; });
    prefetch_block(page_ahead, block + prefetch_turns * stride);
  }
  publish(running, memory.parts[warp]);
  __syncthreads();

  const int task = blockIdx.y * gridDim.x + blockIdx.x;
  auto* const split_parts =
      reinterpret_cast<Part<head_limit>(*)[tile_queries]>(token_job.scratch.parts) + task * gridDim.z;
  float* const result =
      op.out.data + static_cast<size_t>(sequence.first_row) * op.out.width + head * op.head_size + running.first_column;
  const bool has_query = head_in_group < job.group;
  if (has_query) {
    merge(memory.parts, token_warps, job, head, splits > 1 ? &split_parts[split][warp] : nullptr, result);
  }
  if (splits > 1 && arrives_last(&token_job.scratch.arrivals[task], splits, memory.is_last) && has_query) {
    merge<head_limit>(split_parts, splits, job, head, nullptr, result);
  }
}

}  // namespace

void launch_attend_tokens(Launcher& launcher, const Attend& op, const Sequences& sequences,
                          const SplitScratch& scratch) {
  const AttentionJob job(op, sequences);
  const int query_tiles = ceil_div(job.group, tile_queries);
  const int tasks = job.kv_heads * query_tiles * job.slices;
  const int most_splits =
      sequences.has_long ? std::clamp(launcher.multiprocessors() / (tasks * sequences.count), 1, warp_lanes) : 1;
  with_head_limit_and_page_type(op, [&](auto head_limit, auto type) {
    launcher.launch(attend_token<head_limit(), type()>,
                    {dim3(tasks, sequences.count, most_splits), token_warps, sizeof(TokenMemory<head_limit()>)},
                    TokenJob{job, scratch, query_tiles});
  });
}

}  // namespace sluice::cuda
