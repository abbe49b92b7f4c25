// Attention for one new token of each sequence, or for a few, each on its own.
//
// A block serves up to eight heads that share a kv head, so each key is read once, and its warps take turns at the
// key blocks. Those that were stored in earlier steps pass through the warps' rings, the first while the previous
// kernel still runs. A long sequence is split over several blocks, whose parts a second kernel merges. Both decide how
// many from the position, so one recording serves all short sequences, and one all others.
#include <algorithm>

#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/ring.cuh"

namespace sluice::cuda {
namespace {

// A warp also prepares, and later merges, one query.
constexpr int token_warps = tile_queries;

// A slice of one query's attention over some of the keys.
template <int head_limit>
struct alignas(16) Part {
  float out[slice_limit<head_limit>];
  float reference;
  float sum;
};
static_assert(sizeof(Part<head_size_limit>[tile_queries]) == split_part_floats * sizeof(float));

// Shared memory begins with these, and goes on with each warp's ring, in whose places it leaves its parts at the end.
// The padding puts each query in its own banks.
template <int head_limit>
using TokenQueries = half[tile_queries][head_limit + 8];

struct TokenJob {
  AttentionJob attention;
  float* split_parts;  // [tasks, most_splits, split_part_floats]
  int most_splits;
  int query_tiles;  // to a kv head
  int ring_places;  // 0 where key blocks are too large for a ring
  int warp_bytes;
};

// The heads of one token that share a block, and the keys that they see.
// Blocks: [kv heads * query tiles * slices, sequences * most tokens, any].
template <int head_limit>
struct Task {
  SequenceEntry sequence;
  int token;
  int slice;
  int kv_head;
  int first_in_group;
  int queries;
  int first_block;
  int last_block;
  int splits;  // 0 beyond the sequence's tokens

  __device__ __forceinline__ explicit Task(const TokenJob& token_job) {
    const AttentionJob& job = token_job.attention;
    const int slices = head_limit > head_slice_limit ? job.slices : 1;
    sequence = job.sequence_at(blockIdx.y / job.sequences.most_tokens);
    token = blockIdx.y % job.sequences.most_tokens;
    slice = blockIdx.x % slices;
    kv_head = blockIdx.x / slices / token_job.query_tiles;
    first_in_group = blockIdx.x / slices % token_job.query_tiles * tile_queries;
    queries = min(tile_queries, job.group - first_in_group);
    first_block = job.first_visible(position()) / block_keys;
    last_block = position() / block_keys;
    const int blocks = last_block - first_block + 1;
    splits = token >= sequence.tokens                      ? 0
             : blocks * block_keys <= long_sequence_tokens ? 1
                                                           : min(token_job.most_splits, ceil_div(blocks, token_warps));
  }

  __device__ __forceinline__ int position() const { return sequence.position + token; }
  __device__ __forceinline__ int row() const { return sequence.first_row + token; }
  __device__ __forceinline__ int head(const AttentionJob& job, int query) const {
    return kv_head * job.group + min(first_in_group + query, job.group - 1);
  }

  // [most_splits][tile_queries]
  __device__ __forceinline__ Part<head_limit>* split_parts(const TokenJob& job) const {
    return reinterpret_cast<Part<head_limit>*>(job.split_parts) +
           (blockIdx.y * gridDim.x + blockIdx.x) * job.most_splits * tile_queries;
  }

  __device__ __forceinline__ float* result(const AttentionJob& job, int query) const {
    return job.op.out.data + static_cast<size_t>(row()) * job.op.out.width + head(job, query) * job.op.head_size +
           job.first_column(slice);
  }
};

template <int head_limit, PageType type>
__device__ __forceinline__ void publish(const RunningAttention<head_limit, type, 1>& running, Part<head_limit>* parts) {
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

// Four columns of some parts of a query, relative to the largest reference of all its parts.
struct Merged {
  float4 out;
  float reference;
  float sum;  // of all the parts

  // A warp takes `most` from `first` on, of `count` that lie `stride_bytes` apart. All its loads are in flight
  // together.
  template <int most, int head_limit>
  __device__ __forceinline__ static Merged of(const Part<head_limit>* parts, int stride_bytes, int count, int first,
                                              int column) {
    const auto part = [&](int i) -> const Part<head_limit>& {
      return *reinterpret_cast<const Part<head_limit>*>(reinterpret_cast<const std::byte*>(parts) +
                                                        min(i, count - 1) * stride_bytes);
    };
    const float own_reference = part(lane_index()).reference;
    const float own_sum = part(lane_index()).sum;
    float4 terms[most];
#pragma unroll
    for (int i = 0; i < most; ++i) {
      terms[i] = *reinterpret_cast<const float4*>(&part(first + i).out[column]);
    }
    Merged merged{{}, warp_max(own_reference)};
    const float weight = lane_index() < count ? power_of_two(own_reference - merged.reference) : 0;
    merged.sum = warp_sum(weight * own_sum);
#pragma unroll
    for (int i = 0; i < most; ++i) {
      merged.add(terms[i], __shfl_sync(all_lanes, weight, first + i));
    }
    return merged;
  }

  __device__ __forceinline__ void add(const float4& term, float factor) {
    out = {fmaf(term.x, factor, out.x), fmaf(term.y, factor, out.y), fmaf(term.z, factor, out.z),
           fmaf(term.w, factor, out.w)};
  }

  __device__ __forceinline__ void finish(const AttentionJob& job, int head, float* result) const {
    const float scale = __fdividef(1, sum + job.sink_weight(head, reference));
    *reinterpret_cast<float4*>(result) = {out.x * scale, out.y * scale, out.z * scale, out.w * scale};
  }
};

// Blocks: [tasks, most splits].
template <int head_limit, PageType type>
__global__ __launch_bounds__(token_warps* warp_lanes,
                             head_limit <= 128 ? 2 : 1) void attend_token(Stamp stamp,
                                                                          const __grid_constant__ TokenJob token_job) {
  const AttentionJob& job = token_job.attention;
  const Attend& op = job.op;
  const Task<head_limit> task(token_job);
  const int split = blockIdx.z;
  if (split >= task.splits) {
    return;
  }
  const int warp = warp_index();
  auto& queries = *reinterpret_cast<TokenQueries<head_limit>*>(dynamic_shared_memory());
  std::byte* const rings = dynamic_shared_memory() + sizeof(queries);
  const int head = task.head(job, warp);
  const int position = task.position();
  const int stride = task.splits * token_warps;
  const int own_first_block = task.first_block + split * token_warps + warp;
  const int ringed_end = token_job.ring_places > 0 ? task.sequence.position / block_keys : 0;
  const int turns_ahead = token_job.ring_places > 0 ? token_job.ring_places : most_ring_places;
  const auto block_at = [&](int block) {
    return job.key_block(job.page_of(task.sequence, min(block, task.last_block)), task.kv_head, block);
  };
  Ring ring(rings + warp * token_job.warp_bytes, token_job.ring_places, job.key_block_bytes);
  const auto ask_for = [&](int block, const std::byte* memory) {
    if (block < ringed_end) {
      ring.copy(0, memory, job.key_block_bytes);
    } else if (block <= task.last_block) {
      prefetch(memory, job.key_block_bytes);
    }
    if (token_job.ring_places > 0) {
      ring.end_fill();
    }
  };

  // All that needs nothing from the previous kernel. The small reads come first, or they would queue behind the keys.
  const std::byte* const first_asked = block_at(own_first_block);
  const std::byte* const second_asked = block_at(own_first_block + stride);
  std::byte* const newest_block = block_at(task.last_block);
  const Turns<head_limit> turns(op.rotary, position);
  ask_for(own_first_block, first_asked);
  if (warp < 3 && split == 0) {
    prefetch_norm(warp == 0 ? op.query_norm : warp == 1 ? op.key_norm : op.value_norm);
  }
  if (op.sinks != nullptr) {
    prefetch_line(op.sinks + head);
  }
  for (int column = op.head_size + lane_index(); column < slice_limit<head_limit>; column += warp_lanes) {
    queries[warp][column] = __ushort_as_half(0);
  }
  const float growth = job.growth_at(position);
  RunningAttention<head_limit, type, 1> running(job, task.slice, position, position);
  await_previous(stamp);
  let_next_start();

  // A lone key and value are stored by the block that will read them.
  Head<head_limit> query(op, HeadKind::query, task.row(), head);
  Head<head_limit> newest(op, warp == 0 ? HeadKind::key : HeadKind::value, task.row(), task.kv_head);
#pragma unroll 1
  for (int turn = 1; turn < turns_ahead; ++turn) {
    const int block = own_first_block + turn * stride;
    ask_for(block, turn == 1 ? second_asked : block_at(block));
  }
  if (task.sequence.tokens == 1 && warp < 2 && (task.last_block - task.first_block) % stride / token_warps == split) {
    newest.store_in(type, newest_block, position, turns);
  }
  query.store_query(queries[warp], growth, turns);
  __syncthreads();

  const half* const query_head = queries[quad_index()];
#pragma unroll 1
  for (int block = own_first_block; block <= task.last_block; block += stride) {
    const std::byte* ahead = block_at(block + turns_ahead * stride);
    const std::byte* current = block < ringed_end         ? ring.await_oldest()
                               : block == task.last_block ? newest_block
                                                          : block_at(block);
    running.add(
        job, current, block * block_keys, position + 1,
        [&](int, int fragment) { return query_fragment(query_head, fragment); }, query_head,
        [&](int) { return position; });
    __syncwarp();
    ask_for(block + turns_ahead * stride, ahead);
  }
  const auto parts_of = [&](int owner) {
    return reinterpret_cast<Part<head_limit>*>(rings + owner * token_job.warp_bytes + Ring::header_bytes);
  };
  publish(running, parts_of(warp));
  __syncthreads();
  const int columns = min(op.head_size, slice_limit<head_limit>);
#pragma unroll 1
  for (int first = 0; warp < task.queries && first < columns; first += 4 * warp_lanes) {
    const int column = min(first + 4 * lane_index(), columns - 4);
    const auto merged = Merged::of<token_warps>(parts_of(0) + warp, token_job.warp_bytes, token_warps, 0, column);
    if (task.splits == 1) {
      merged.finish(job, head, task.result(job, warp) + column);
    } else {
      Part<head_limit>& part = task.split_parts(token_job)[split * tile_queries + warp];
      *reinterpret_cast<float4*>(part.out + column) = merged.out;
      part.reference = merged.reference;
      part.sum = merged.sum;
    }
  }
}

// Blocks: [tasks, queries]. Each warp takes a few of the splits.
template <int head_limit>
__global__ __launch_bounds__(token_warps* warp_lanes) void merge_splits(Stamp stamp,
                                                                        const __grid_constant__ TokenJob token_job) {
  constexpr int warp_splits = warp_lanes / token_warps;
  __shared__ float4 warp_outs[2][token_warps][warp_lanes];
  let_next_start();
  const AttentionJob& job = token_job.attention;
  const Task<head_limit> task(token_job);
  const int query = blockIdx.z;
  const int columns = task.splits > 1 && query < task.queries ? min(job.op.head_size, slice_limit<head_limit>) : 0;
  await_previous(stamp);
#pragma unroll 1
  for (int turn = 0; turn * 4 * warp_lanes < columns; ++turn) {
    const int column = min(4 * (turn * warp_lanes + lane_index()), columns - 4);
    auto merged = Merged::of<warp_splits>(task.split_parts(token_job) + query, sizeof(Part<head_limit>[tile_queries]),
                                          task.splits, warp_index() * warp_splits, column);
    warp_outs[turn][warp_index()][lane_index()] = merged.out;
    __syncthreads();
    if (warp_index() == 0) {
#pragma unroll
      for (int warp = 1; warp < token_warps; ++warp) {
        merged.add(warp_outs[turn][warp][lane_index()], 1);
      }
      merged.finish(job, task.head(job, query), task.result(job, query) + column);
    }
  }
}

dim3 token_tasks(const AttentionJob& job) {
  return dim3(job.kv_heads * ceil_div(job.group, tile_queries) * job.slices,
              job.sequences.count * job.sequences.most_tokens);
}

}  // namespace

bool suits_token_kernel(const Launcher& launcher, const Attend& op, const Sequences& sequences) {
  const dim3 tasks = token_tasks(AttentionJob(op, sequences));
  return sequences.most_tokens <= tile_queries ||
         tasks.x * tasks.y <= static_cast<unsigned>(2 * launcher.multiprocessors());
}

void launch_attend_tokens(Launcher& launcher, const Attend& op, const Sequences& sequences, float* split_parts) {
  const AttentionJob job(op, sequences);
  const dim3 tasks = token_tasks(job);
  const int most_splits =
      sequences.has_long ? std::clamp<int>(launcher.multiprocessors() / (tasks.x * tasks.y), 1, warp_lanes) : 1;
  with_head_limit_and_page_type(op, [&](auto head_limit, auto type) {
    constexpr int query_bytes = sizeof(TokenQueries<head_limit()>);
    constexpr int part_bytes = sizeof(Part<head_limit()>[tile_queries]);
    const int warp_budget = (launcher.shared_bytes() - query_bytes) / token_warps - Ring::header_bytes;
    const int places = std::min(warp_budget / job.key_block_bytes, sequences.has_long ? 2 : 1);
    const int warp_bytes = Ring::header_bytes + std::max(places * job.key_block_bytes, part_bytes);
    const TokenJob token_job{job, split_parts, most_splits, ceil_div(job.group, tile_queries), places, warp_bytes};
    launcher.launch(attend_token<head_limit(), type()>,
                    {dim3(tasks.x, tasks.y, most_splits), token_warps, query_bytes + token_warps * warp_bytes},
                    token_job);
    if (most_splits > 1) {
      launcher.launch(merge_splits<head_limit()>, {dim3(tasks.x, tasks.y, tile_queries), token_warps}, token_job);
    }
  });
}

}  // namespace sluice::cuda
