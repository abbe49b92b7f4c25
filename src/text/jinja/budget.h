// The limits that make it safe to run a template from a downloaded file, and the meters that enforce them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace sluice::jinja {

inline constexpr size_t source_limit_bytes = size_t{1} << 20;
inline constexpr size_t lexeme_limit = 100'000;
inline constexpr int nesting_limit = 100;            // blocks and brackets in the source
inline constexpr int expression_height_limit = 256;  // a + b + c is three high
inline constexpr int evaluation_depth_limit = 1500;  // blocks and expressions under way, through macro calls
inline constexpr int value_depth_limit = 256;        // bounds the recursion of comparing and destroying values
inline constexpr int range_limit = 100'000;          // as in Jinja2's sandbox

struct Limits {
  // A step is one node evaluated, one item or character visited, or 32 bytes copied or searched.
  uint64_t steps = 10'000'000;
  // All values alive at one time, with the output.
  uint64_t memory_bytes = uint64_t{64} << 20;
};

// What is left to one rendering.
class Budget {
 public:
  explicit Budget(Limits limits) : limits_(limits) {}
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  void spend(uint64_t steps = 1) {
    steps_ += steps;
    if (steps_ > limits_.steps) {
      out_of_steps();
    }
  }
  void spend_on_bytes(uint64_t bytes) { spend(1 + bytes / 32); }

 private:
  friend class Charge;
  friend class Descent;

  [[noreturn]] void out_of_steps() const;
  [[noreturn]] void out_of_memory() const;
  [[noreturn]] static void too_deep();

  Limits limits_;
  uint64_t steps_ = 0;
  uint64_t held_bytes_ = 0;
  int depth_ = 0;
};

// Memory that counts against a budget for as long as this lives. It is raised before the memory is allocated.
class Charge {
 public:
  Charge() = default;
  Charge(Budget& budget, uint64_t bytes) : budget_(&budget) { add(bytes); }
  Charge(Charge&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge&&) = delete;
  ~Charge() {
    if (budget_ != nullptr) {
      budget_->held_bytes_ -= bytes_;
    }
  }

  Budget& budget() const { return *budget_; }

  void add(uint64_t bytes) {
    if (bytes > budget_->limits_.memory_bytes - budget_->held_bytes_) {
      budget_->out_of_memory();
    }
    budget_->held_bytes_ += bytes;
    bytes_ += bytes;
  }

 private:
  Budget* budget_ = nullptr;
  uint64_t bytes_ = 0;
};

// One step, and one level of recursion for as long as this lives.
class Descent {
 public:
  explicit Descent(Budget& budget) : budget_(budget) {
    budget.spend();
    if (budget.depth_ == evaluation_depth_limit) {
      Budget::too_deep();
    }
    ++budget.depth_;
  }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --budget_.depth_; }

 private:
  Budget& budget_;
};

}  // namespace sluice::jinja
