#include "cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/head_pages.h"
#include "cpu/products.h"

namespace sluice::cpu {
namespace {

// One new token has too few queries to keep the threads busy, so its context is cut into parts that are merged
// afterwards. The cut depends on the context alone: the thread count must not change a sum.
constexpr int least_part_pages = 2;
constexpr int most_parts = 32;

// Consecutive new tokens of one sequence that fall in one page.
struct PageRun {
  int first_row;
  int tokens;
  int page;
  int first_position;
};

// Some queries of one sequence against some of its pages, for any one key-value head. Queries are counted token by
// token, and within a token over the heads of the group.
struct Tile {
  const StepSequence* sequence;
  int first_row;
  int first_query;
  int queries;
  int first_page;
  int end_page;
  int part;
  int parts;
  int partial;  // where its results wait for the merge, if `parts` is above 1
};

// The running softmax of one tile, as AttendPage has it.
struct Softmax {
  static int floats_for(int queries, int head_size) { return queries * head_size + 2 * round_up(queries, 16); }
  Softmax(float* memory, int queries, int head_size)
      : mixes(memory), peaks(mixes + queries * head_size), totals(peaks + round_up(queries, 16)) {}

  void clear(int queries, int head_size) const {
    std::fill_n(mixes, queries * head_size, 0.0F);
    std::fill_n(peaks, queries, no_score);
    std::fill_n(totals, queries, 0.0F);
  }

  float* mixes;
  float* peaks;
  float* totals;
};

int most_page_runs(int tokens, int sequences) { return tokens / page_tokens + 2 * sequences; }

int most_tiles(int tokens, int sequences, int group) {
  return tokens * group / attention_rows + sequences * most_parts * ceil_div(group, attention_rows);
}

class Attention {
 public:
  Attention(Workspace& work, const Step& step, const Attend& op) : work_(work), step_(step), op_(op), heads_(op) {}

  void store_new_tokens(RotaryTable& angles) {
    const std::span<int> positions = work_.scratch.take<int>(op_.queries.count);
    const std::span<const PageRun> runs = list_page_runs(positions);
    angles.update(work_, op_.rotary, positions);
    if (spans_heads(op_.query_norm) || spans_heads(op_.key_norm)) {
      work_.for_each_row(op_.queries.count, [&](int row) {
        norm_whole_row(op_.query_norm, op_.queries, row);
        norm_whole_row(op_.key_norm, op_.keys, row);
      });
    }
    work_.pool.for_each(static_cast<int>(runs.size()) * heads_.kv, [&](int task, int /*thread*/) {
      const PageRun& run = runs[task % runs.size()];
      for (int token = 0; token < run.tokens; ++token) {
        store_token(angles, run, token, static_cast<int>(task / runs.size()));
      }
    });
  }

  void attend() {
    const std::span<const Tile> tiles = list_tiles();
    const int tasks = static_cast<int>(tiles.size()) * heads_.kv;
    const int bundle = heads_in_task(tiles);
    work_.pool.for_each(tasks / bundle, [&](int task, int thread) {
      attend_tile(tiles[task % tiles.size()], static_cast<int>(task / tiles.size()) * bundle, bundle,
                  work_.scratch_of(thread));
    });
    if (!partials_.empty()) {
      work_.pool.for_each(tasks, [&](int task, int /*thread*/) {
        const Tile& tile = tiles[task % tiles.size()];
        if (tile.parts > 1 && tile.part == 0) {
          merge_parts(tile, static_cast<int>(task / tiles.size()));
        }
      });
    }
  }

 private:
  bool spans_heads(const Norm& norm) const { return norm.weight != nullptr && norm.width > heads_.size; }

  void norm_whole_row(const Norm& norm, const Rows& rows, int row) const {
    if (spans_heads(norm)) {
      apply_norm(work_.kernels, norm, row_of(rows, row), rows.width, row_of(rows, row));
    }
  }

  float* norm_and_clamp(const Norm& norm, const Rows& rows, int row, int head) const {
    float* values = row_of(rows, row) + head * heads_.size;
    apply_norm(work_.kernels, spans_heads(norm) ? Norm{} : norm, values, heads_.size, values);
    for (int i = 0; op_.clamp > 0 && i < heads_.size; ++i) {
      values[i] = std::clamp(values[i], -op_.clamp, op_.clamp);
    }
    return values;
  }

  std::span<const PageRun> list_page_runs(std::span<int> positions) {
    const auto runs = work_.scratch.take<PageRun>(most_page_runs(op_.queries.count, std::ssize(step_.sequences)));
    size_t count = 0;
    int row = 0;
    for (const StepSequence& sequence : step_.sequences) {
      for (int position = sequence.position; position < sequence.position + sequence.tokens; ++position, ++row) {
        if (position == sequence.position || position % page_tokens == 0) {
          runs[count++] = {row, 0, heads_.pages_of(sequence)[position / page_tokens], position};
        }
        ++runs[count - 1].tokens;
        positions[row] = position;
      }
    }
    return runs.first(count);
  }

  void store_token(const RotaryTable& angles, const PageRun& run, int token, int kv_head) const {
    const int row = run.first_row + token;
    const int position = run.first_position + token;
    const float scale = op_.score_scale * growth_at(position);
    const int size = heads_.size;
    for (int head = kv_head * heads_.group; head < (kv_head + 1) * heads_.group; ++head) {
      float* query = norm_and_clamp(op_.query_norm, op_.queries, row, head);
      angles.rotate(row, query);
      std::transform(query, query + size, query, [scale](float value) { return value * scale; });
    }
    float* key = norm_and_clamp(op_.key_norm, op_.keys, row, kv_head);
    angles.rotate(row, key);
    heads_.store(work_.kernels, run.page, kv_head, position % page_tokens, key,
                 norm_and_clamp(op_.value_norm, op_.values, row, kv_head));
  }

  float growth_at(int position) const {
    const int periods = op_.growth.period > 0 ? (position + 1) / op_.growth.period : 0;
    return periods > 0 ? 1 + op_.growth.rate * std::log1p(static_cast<float>(periods)) : 1;
  }

  int first_visible(int position) const {
    if (op_.window == 0) {
      return 0;
    }
    return op_.chunked ? round_down(position, op_.window) : std::max(0, position + 1 - op_.window);
  }
  int position_of(const Tile& tile, int query) const {
    return tile.sequence->position + (tile.first_query + query) / heads_.group;
  }
  float* head_of(const Rows& rows, const Tile& tile, int query, int kv_head) const {
    const int index = tile.first_query + query;
    return row_of(rows, tile.first_row + index / heads_.group) +
           (kv_head * heads_.group + index % heads_.group) * heads_.size;
  }

  std::span<const Tile> list_tiles() {
    const auto tiles =
        work_.scratch.take<Tile>(most_tiles(op_.queries.count, std::ssize(step_.sequences), heads_.group));
    size_t count = 0;
    int partials = 0;
    int row = 0;
    for (const StepSequence& sequence : step_.sequences) {
      for (int query = 0; query < sequence.tokens * heads_.group; query += attention_rows) {
        Tile tile{&sequence, row, query, std::min(attention_rows, sequence.tokens * heads_.group - query)};
        const int first = first_visible(position_of(tile, 0)) / page_tokens;
        const int pages = position_of(tile, tile.queries - 1) / page_tokens + 1 - first;
        tile.parts = sequence.tokens == 1 && !step_.in_bulk ? std::clamp(pages / least_part_pages, 1, most_parts) : 1;
        for (; tile.part < tile.parts; ++tile.part) {
          tile.first_page = first + pages * tile.part / tile.parts;
          tile.end_page = first + pages * (tile.part + 1) / tile.parts;
          tile.partial = tile.parts > 1 ? partials++ : -1;
          tiles[count++] = tile;
        }
      }
      row += sequence.tokens;
    }
    partials_ = work_.scratch.take<float>(int64_t{partials} * heads_.kv * partial_floats());
    return tiles.first(count);
  }

  int partial_floats() const { return Softmax::floats_for(std::min(heads_.group, attention_rows), heads_.size); }
  Softmax partial_of(const Tile& tile, int part, int kv_head) const {
    const int64_t index = int64_t{tile.partial - tile.part + part} * heads_.kv + kv_head;
    return {partials_.data() + index * partial_floats(), tile.queries, heads_.size};
  }

  // A page's heads lie side by side, and memory is read faster in long runs. So where every tile is a part, and has a
  // softmax for each head, a task takes as many heads as leave the threads enough to share.
  int heads_in_task(std::span<const Tile> tiles) const {
    constexpr int least_thread_tasks = 8;
    int heads = 1;
    if (std::ranges::all_of(tiles, [](const Tile& tile) { return tile.parts > 1; })) {
      heads = std::clamp<int>(tiles.size() * heads_.kv / (least_thread_tasks * work_.pool.threads()), 1, heads_.kv);
    }
    while (heads_.kv % heads != 0) {
      --heads;
    }
    return heads;
  }

  void attend_tile(const Tile& tile, int first_head, int heads, ThreadScratch& scratch) const {
    const auto softmax_of = [&](int kv_head) {
      return tile.parts > 1 ? partial_of(tile, tile.part, kv_head)
                            : Softmax(scratch.attention.softmax, tile.queries, heads_.size);
    };
    std::array<const float*, attention_rows> queries{};
    std::array<int, attention_rows> first{};  // counted from the start of the page at hand
    std::array<int, attention_rows> end{};
    for (int query = 0; query < tile.queries; ++query) {
      queries[query] = head_of(op_.queries, tile, query, first_head);
      first[query] = first_visible(position_of(tile, query)) - tile.first_page * page_tokens;
      end[query] = position_of(tile, query) + 1 - tile.first_page * page_tokens;
    }
    const std::span<const int32_t> pages = heads_.pages_of(*tile.sequence);
    for (int page = tile.first_page; page < tile.end_page; ++page) {
      const int stored = std::min(page_tokens, end[tile.queries - 1]);
      // After a part's last page, the thread most likely goes on to the next part.
      const bool goes_on = page + 1 < tile.end_page || tile.part + 1 < tile.parts;
      const Half* next_page = goes_on ? heads_.start(pages[page + 1], first_head) : nullptr;
      for (int head = first_head; head < first_head + heads; ++head) {
        const Softmax softmax = softmax_of(head);
        if (page == tile.first_page) {
          softmax.clear(tile.queries, heads_.size);
        }
        for (int query = 0; heads > 1 && query < tile.queries; ++query) {
          queries[query] = head_of(op_.queries, tile, query, head);
        }
        const Half* keys = heads_.halves(work_.kernels, pages[page], head, stored, scratch.attention.page);
        work_.kernels.attend_page({tile.queries, heads_.size, queries.data(), first.data(), end.data(), stored, keys,
                                   keys + page_tokens * heads_.size,
                                   head + 1 < first_head + heads ? heads_.start(pages[page], head + 1) : next_page,
                                   softmax.peaks, softmax.totals, softmax.mixes});
      }
      for (int query = 0; query < tile.queries; ++query) {
        first[query] -= page_tokens;
        end[query] -= page_tokens;
      }
    }
    if (tile.parts == 1) {
      write_out(tile, first_head, softmax_of(first_head));
    }
  }

  void merge_parts(const Tile& tile, int kv_head) const {
    const Softmax whole = partial_of(tile, 0, kv_head);
    for (int index = 1; index < tile.parts; ++index) {
      const Softmax part = partial_of(tile, index, kv_head);
      for (int query = 0; query < tile.queries; ++query) {
        const float peak = std::max(whole.peaks[query], part.peaks[query]);
        const float fade_whole = std::exp(whole.peaks[query] - peak);
        const float fade_part = std::exp(part.peaks[query] - peak);
        whole.peaks[query] = peak;
        whole.totals[query] = whole.totals[query] * fade_whole + part.totals[query] * fade_part;
        for (int i = query * heads_.size; i < (query + 1) * heads_.size; ++i) {
          whole.mixes[i] = whole.mixes[i] * fade_whole + part.mixes[i] * fade_part;
        }
      }
    }
    write_out(tile, kv_head, whole);
  }

  void write_out(const Tile& tile, int kv_head, const Softmax& softmax) const {
    for (int query = 0; query < tile.queries; ++query) {
      const float* mix = softmax.mixes + query * heads_.size;
      const int head = kv_head * heads_.group + (tile.first_query + query) % heads_.group;
      const float sunk = op_.sinks != nullptr ? std::exp(op_.sinks[head] - softmax.peaks[query]) : 0;
      std::transform(mix, mix + heads_.size, head_of(op_.out, tile, query, kv_head),
                     [factor = 1 / (softmax.totals[query] + sunk)](float value) { return value * factor; });
    }
  }

  Workspace& work_;
  const Step& step_;
  const Attend& op_;
  HeadPages heads_;
  std::span<float> partials_;  // [parts of all cut tiles, kv heads] softmaxes
};

}  // namespace

uint64_t attention_scratch_bytes(const StepLimits& limits) {
  // Layers may differ in their key-value heads, so a group may be of any size.
  const int group = limits.heads;
  const int parts = std::min(ceil_div(limits.context, page_tokens) / least_part_pages, most_parts);
  const uint64_t rows = limits.heads + (limits.heads > attention_rows ? limits.kv_heads * attention_rows : 0);
  const uint64_t part_floats =
      rows * (limits.head_size + 2) + 32 * uint64_t{1} * limits.kv_heads * ceil_div(group, attention_rows);
  return Scratch::bytes_for<int>(limits.tokens) +
         Scratch::bytes_for<PageRun>(most_page_runs(limits.tokens, limits.sequences)) +
         Scratch::bytes_for<Tile>(most_tiles(limits.tokens, limits.sequences, group)) +
         Scratch::bytes_for<float>(part_floats * parts * limits.sequences);
}

void attend(Workspace& work, RotaryTable& angles, const Step& step, const Attend& op) {
  Attention attention(work, step, op);
  attention.store_new_tokens(angles);
  attention.attend();
}

}  // namespace sluice::cpu
