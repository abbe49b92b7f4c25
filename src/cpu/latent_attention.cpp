// Rows are gathered a page's worth at a time, from wherever they lie, into the form of a page of ordinary attention.
// That costs little, since many heads then use each row, and it lets one kernel serve both.
#include "cpu/latent_attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/kernels/vectors.h"
#include "cpu/latent_rows.h"

namespace sluice::cpu {
namespace {

// One new token's rows are cut into parts for the threads. The cut depends on the rows alone.
constexpr int most_latent_parts = 16;

// Some queries of one sequence, counted token by token and then by head, against one part of their rows.
struct LatentTile {
  const StepSequence* sequence;
  int first_row;  // the sequence's, in the step
  int first_query;
  int queries;
  int part;
  int parts;
  int partial;  // where its results wait for the merge, if `parts` is above 1
};

// As AttendPage has it. The mixes are of whole rows, of which only the values count.
struct alignas(64) LatentSoftmax {
  float mixes[attention_rows * latent_row_limit];
  float peaks[attention_rows];
  float totals[attention_rows];
};

struct alignas(64) LatentScratch {
  Half rows[page_tokens * latent_row_limit];
  Half columns[latent_row_limit * page_tokens];
  float queries[attention_rows][latent_row_limit];
  LatentSoftmax softmax;
};

// Three rounds that interleave row i with row i + 4 transpose eight rows of eight.
void transpose_block(const Half* from, int from_stride, Half* to) {
  std::array<U16x8, 8> rows;
  for (int i = 0; i < 8; ++i) {
    rows[i] = load<U16x8>(from + i * from_stride);
  }
  for (int round = 0; round < 3; ++round) {
    const std::array<U16x8, 8> before = rows;
    for (int i = 0; i < 4; ++i) {
      rows[2 * i] = __builtin_shufflevector(before[i], before[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      rows[2 * i + 1] = __builtin_shufflevector(before[i], before[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  for (int i = 0; i < 8; ++i) {
    store(to + i * page_tokens, rows[i]);
  }
}

void transpose_rows(const Half* rows, int count, int width, Half* columns) {
  for (int column = 0; column < width; column += 8) {
    for (int row = 0; row < count; row += 8) {
      transpose_block(rows + row * width + column, width, columns + column * page_tokens + row);
    }
  }
}

int tiles_of_a_token(int heads) { return ceil_div(heads, attention_rows); }

uint64_t most_latent_tiles(int tokens, int sequences, int heads) {
  return uint64_t{1} * (tokens + sequences * most_latent_parts) * tiles_of_a_token(heads);
}

class LatentAttention {
 public:
  LatentAttention(Workspace& work, const Step& step, const AttendLatents& op)
      : work_(work), step_(step), op_(op), width_(op.row_width()) {}

  void run() {
    const std::span<LatentScratch> scratch = work_.scratch.take<LatentScratch>(work_.pool.threads());
    const std::span<const LatentTile> tiles = list_tiles();
    const auto tasks = static_cast<int>(tiles.size());
    work_.pool.for_each(tasks, [&](int task, int thread) { attend_tile(tiles[task], scratch[thread]); });
    if (!partials_.empty()) {
      work_.pool.for_each(tasks, [&](int task, int /*thread*/) {
        // Each part merges its share of the queries.
        const LatentTile& tile = tiles[task];
        for (int query = tile.part; tile.parts > 1 && query < tile.queries; query += tile.parts) {
          write_out(tile, query, partials_.subspan(tile.partial - tile.part, tile.parts));
        }
      });
    }
  }

 private:
  int token_of(const LatentTile& tile, int query) const { return (tile.first_query + query) / op_.heads; }
  int position_of(const LatentTile& tile, int query) const { return tile.sequence->position + token_of(tile, query); }
  // Just past the query's head in `rows`.
  float* end_of_head(const Rows& rows, const LatentTile& tile, int query) const {
    return rows.data + (int64_t{tile.first_row} * op_.heads + tile.first_query + query + 1) * (rows.width / op_.heads);
  }
  int distant_rows(int position) const {
    const int seen = op_.distant.end_seen(position);
    return op_.chosen.narrows(seen) ? op_.chosen.count : seen;
  }

  // Tokens share a tile only where they share their rows.
  int queries_in_tile(const StepSequence& sequence, int first_query) const {
    const int most = std::min(attention_rows, sequence.tokens * op_.heads - first_query);
    const int last_position = sequence.position + (first_query + most - 1) / op_.heads;
    if (sequence.tokens > 1 && !op_.chosen.narrows(op_.distant.end_seen(last_position))) {
      return most;
    }
    const int heads_left = op_.heads - first_query % op_.heads;
    return ceil_div(heads_left, tiles_of_a_token(heads_left));
  }

  std::span<const LatentTile> list_tiles() {
    const auto tiles =
        work_.scratch.take<LatentTile>(most_latent_tiles(op_.queries.count, std::ssize(step_.sequences), op_.heads));
    size_t count = 0;
    int partials = 0;
    int row = 0;
    for (const StepSequence& sequence : step_.sequences) {
      const bool is_cut = sequence.tokens == 1 && !step_.in_bulk;
      const int parts = is_cut ? std::clamp(distant_rows(sequence.position) / page_tokens, 1, most_latent_parts) : 1;
      for (int query = 0; query < sequence.tokens * op_.heads; query += tiles[count - 1].queries) {
        for (int part = 0; part < parts; ++part) {
          tiles[count++] = {&sequence, row, query, queries_in_tile(sequence, query), part, parts, partials};
          partials += parts > 1 ? 1 : 0;
        }
      }
      row += sequence.tokens;
    }
    partials_ = work_.scratch.take<LatentSoftmax>(partials);
    return tiles.first(count);
  }

  void begin_query(const LatentTile& tile, int query, float* scaled, LatentSoftmax& softmax) const {
    const auto scale = [factor = op_.score_scale](float value) { return value * factor; };
    const int values = op_.value_width();
    const float* head_end = end_of_head(op_.queries, tile, query);
    std::transform(head_end - values, head_end, scaled, scale);
    if (width_ > values) {
      const float* tail_end = end_of_head(op_.tails, tile, query);
      std::transform(tail_end - (width_ - values), tail_end, scaled + values, scale);
    }
    const bool has_sink = op_.sinks != nullptr && tile.part == 0;
    softmax.peaks[query] = has_sink ? op_.sinks[(tile.first_query + query) % op_.heads] : no_score;
    softmax.totals[query] = has_sink ? 1 : 0;
    std::fill_n(softmax.mixes + query * width_, width_, 0.0F);
  }

  void attend_tile(const LatentTile& tile, LatentScratch& scratch) const {
    LatentSoftmax& softmax = tile.parts > 1 ? partials_[tile.partial] : scratch.softmax;
    for (int query = 0; query < tile.queries; ++query) {
      begin_query(tile, query, scratch.queries[query], softmax);
    }
    const int last_position = position_of(tile, tile.queries - 1);
    if (op_.recent.width > 0 && tile.part == 0) {
      const int first = round_down(op_.recent.first_seen(position_of(tile, 0)), page_tokens);
      add_rows(tile, {op_.recent, nullptr, first, op_.recent.end_seen(last_position)}, scratch, softmax);
    }
    const int rows = distant_rows(last_position);
    const auto start_of = [&](int part) {
      return std::min(rows, ceil_div(rows, page_tokens) * part / tile.parts * page_tokens);
    };
    const int32_t* list = op_.chosen.narrows(op_.distant.end_seen(last_position))
                              ? op_.chosen.rows + int64_t{tile.first_row + token_of(tile, 0)} * op_.chosen.count
                              : nullptr;
    add_rows(tile, {op_.distant, list, start_of(tile.part), start_of(tile.part + 1)}, scratch, softmax);
    for (int query = 0; tile.parts == 1 && query < tile.queries; ++query) {
      write_out(tile, query, {&softmax, 1});
    }
  }

  // Rows of a memory, or entries of a list of them. `first` is a multiple of a page, however tokens share tiles.
  struct Range {
    const LatentMemory& memory;
    const int32_t* list;
    int first;
    int end;
  };

  void add_rows(const LatentTile& tile, const Range& range, LatentScratch& scratch, LatentSoftmax& softmax) const {
    std::array<const float*, attention_rows> queries{};
    std::array<int, attention_rows> first{};
    std::array<int, attention_rows> end{};
    for (int start = range.first; start < range.end; start += page_tokens) {
      const int count = std::min(page_tokens, range.end - start);
      for (int i = 0; i < count; ++i) {
        const int row = range.list != nullptr ? range.list[start + i] : start + i;
        read_latent(work_.kernels, range.memory, *tile.sequence, row, scratch.rows + i * width_);
      }
      transpose_rows(scratch.rows, count, width_, scratch.columns);
      for (int query = 0; query < tile.queries; ++query) {
        queries[query] = scratch.queries[query];
        first[query] = range.memory.first_seen(position_of(tile, query)) - start;
        end[query] = std::min(range.memory.end_seen(position_of(tile, query)) - start, count);
      }
      work_.kernels.attend_page({tile.queries, width_, queries.data(), first.data(), end.data(), count, scratch.columns,
                                 scratch.rows, nullptr, softmax.peaks, softmax.totals, softmax.mixes});
    }
  }

  void write_out(const LatentTile& tile, int query, std::span<const LatentSoftmax> parts) const {
    float peak = no_score;
    for (const LatentSoftmax& part : parts) {
      peak = std::max(peak, part.peaks[query]);
    }
    float total = 0;
    for (const LatentSoftmax& part : parts) {
      total += part.totals[query] * std::exp(part.peaks[query] - peak);
    }
    const int values = op_.value_width();
    float* __restrict out = end_of_head(op_.queries, tile, query) - values;
    std::fill_n(out, values, 0.0F);
    for (const LatentSoftmax& part : parts) {
      const float share = std::exp(part.peaks[query] - peak) / total;
      const float* mix = part.mixes + query * width_;
      for (int i = 0; i < values; ++i) {
        out[i] += share * mix[i];
      }
    }
  }

  Workspace& work_;
  const Step& step_;
  const AttendLatents& op_;
  int width_;  // of a row
  std::span<LatentSoftmax> partials_;
};

}  // namespace

uint64_t latent_attention_scratch_bytes(const StepLimits& limits, int threads) {
  const uint64_t parts = std::min(limits.context / page_tokens, most_latent_parts);
  return Scratch::bytes_for<LatentScratch>(threads) +
         Scratch::bytes_for<LatentTile>(most_latent_tiles(limits.tokens, limits.sequences, limits.latent_heads)) +
         Scratch::bytes_for<LatentSoftmax>(limits.sequences * parts * tiles_of_a_token(limits.latent_heads));
}

void attend_latents(Workspace& work, const Step& step, const AttendLatents& op) {
  LatentAttention(work, step, op).run();
}

}  // namespace sluice::cpu
