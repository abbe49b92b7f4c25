// A model as the scheduler sees it: batches of tokens go in, logits come out, and attention memory is numbered pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/timing.h"
#include "base/function_ref.h"
#include "engine/profile.h"
#include "engine/sequence_cache.h"

namespace sluice {

// One sequence's part of a step.
struct Work {
  Sequence* sequence;
  std::span<const int32_t> tokens;
  bool wants_logits = true;  // after its last token
  bool in_bulk = false;      // see Plan::bulk_above
};

struct Capacity {
  int vocabulary = 0;
  int context = 0;    // tokens in one sequence
  int chunk = 0;      // tokens in one step
  int sequences = 0;  // in one step
  uint64_t page_bytes = 0;
  int bulk_above = 0;  // see Plan::bulk_above
  int snapshots = 0;   // that RAM has room for
  // Each step must fetch experts, from disk or over PCIe, so that two cost far more than one of twice the tokens.
  bool steps_are_dear = false;
};

// One thread at a time uses it. A step that fails leaves the stepper usable, and each of its sequences as it was or,
// where it has recurrent state, empty.
class Stepper {
 public:
  virtual ~Stepper() = default;

  virtual Capacity capacity() const = 0;
  virtual SequenceCache& cache() = 0;

  // Makes room in each sequence, computes, and appends its tokens.
  virtual void step(std::span<const Work> batch) = 0;
  // The logits that the last step gave the `output`-th work that wanted them. Valid, and free to change, until the
  // next call.
  virtual std::span<float> logits(int output) = 0;
  // A step of one sequence that shows the logits after each of its tokens.
  virtual void step_showing_all(Work work, FunctionRef<void(int index, std::span<float> logits)> show) = 0;

  // A whole page, in the back end's own layout.
  virtual void read_page(int32_t page, std::span<std::byte> out) = 0;
  virtual void write_page(int32_t page, std::span<const std::byte> bytes) = 0;
  // A sequence's state and then its window's pages, for a model that has either.
  virtual void read_own(const OwnMemory& /*own*/, std::span<std::byte> /*out*/) {}
  virtual void write_own(const OwnMemory& /*own*/, std::span<const std::byte> /*bytes*/) {}

  // The phases and expert counts since the last call.
  virtual Profile take_profile() = 0;
  // Where every kernel is timed, those since the last call.
  virtual std::vector<KernelSpan> take_kernels() { return {}; }

  // Its device has failed for good, and every page with it. Until `recover`, steps and page copies fail.
  virtual bool is_lost() const { return false; }
  // Loads the model afresh, on the CPU if it must, or fails and stays lost. No sequence may hold a page. The cache is
  // then empty and has no watcher, and no capacity is larger than it was. True if pages kept their layout.
  virtual bool recover() { return true; }
};

}  // namespace sluice
