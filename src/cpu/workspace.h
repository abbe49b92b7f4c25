// What every CPU operation works with: kernels, threads and scratch memory.
#pragma once

#include <algorithm>
#include <span>
#include <stdexcept>

#include "base/pages.h"
#include "base/thread_pool.h"
#include "cpu/kernels.h"

namespace sluice::cpu {

// Memory for the length of one operation, handed out from the front so that only what is needed becomes resident.
class Scratch {
 public:
  // What `take` uses up.
  template <class T>
  static uint64_t bytes_for(uint64_t count) {
    return round_up(count * sizeof(T), 64);
  }

  void reserve(uint64_t bytes) {
    pages_ = {};
    pages_ = Pages(bytes);
  }

  void clear() { used_bytes_ = 0; }

  template <class T>
  std::span<T> take(uint64_t count) {
    std::byte* start = pages_.data() + used_bytes_;
    used_bytes_ += bytes_for<T>(count);
    if (used_bytes_ > pages_.size_bytes()) {
      throw std::logic_error("an operation is larger than the limits that its back end reserved for");
    }
    return {reinterpret_cast<T*>(start), count};
  }

 private:
  Pages pages_;
  uint64_t used_bytes_ = 0;
};

// Results that one task may hold before it writes them out.
inline constexpr int task_results = most_tiled_tokens * tile_rows;

union alignas(64) ThreadScratch {
  struct {
    std::byte tile[tile_bytes];
    float results[2][task_results];
  };
  struct {
    float softmax[attention_rows * (head_size_limit + 2)];
    Half page[2 * page_tokens * head_size_limit];  // one head's keys and values, where they are stored in 8 bits
  } attention;
};

// Whether a type's weights are small integers with scales.
constexpr bool has_codes(TensorType type) { return is_quantised(type) && type != TensorType::fp8; }

struct Workspace {
  Workspace(const Kernels& chosen, int threads)
      : kernels(chosen), pool(threads), thread_pages(threads * sizeof(ThreadScratch)) {}

  ThreadScratch& scratch_of(int thread) const { return reinterpret_cast<ThreadScratch*>(thread_pages.data())[thread]; }

  // Calls body(row) for each row of activations, a few rows to a task.
  template <class Body>
  void for_each_row(int rows, const Body& body) {
    constexpr int task_rows = 4;
    pool.for_each(ceil_div(rows, task_rows), [&](int task, int /*thread*/) {
      for (int row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row) {
        body(row);
      }
    });
  }

  // The forms of input that a matrix may need in this step. Panels are packed from values.
  bool reads_strips(TensorType type) const {
    return has_codes(type) && kernels.quantise != nullptr && !(in_bulk && has_panels());
  }
  bool reads_values(TensorType type) const { return !reads_strips(type) || has_panels(); }
  bool has_panels() const { return kernels.pack_panel != nullptr; }

  const Kernels& kernels;
  ThreadPool pool;
  Pages thread_pages;
  Scratch scratch;
  Scratch panels;                      // for the length of one loop of products
  bool in_bulk = false;                // as the current step is
  bool verifies = false;               // likewise; a token must then get the bits that it would alone
  ExpertFeed* waiting_feed = nullptr;  // whose `meanwhile` the next product calls
};

inline float* row_of(const Rows& rows, int64_t row) { return rows.data + row * rows.width; }

}  // namespace sluice::cpu
