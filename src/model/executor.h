// Runs any model's blocks on any back end. It owns the dense weights, the activations and the attention memory.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/model.h"

namespace sluice {

struct StepSize {
  int tokens = 0;
  int sequences = 0;
  int context = 0;

  bool operator==(const StepSize&) const = default;
};

// Which rows of a step reach the end of the model.
enum class Outputs { listed, all };

class Executor {
 public:
  // Rows that `project_rows` takes at a time.
  static constexpr int score_rows = 16;

  // What `reserve` takes of the back end's memory.
  static uint64_t scratch_bytes(const Model& model, const Backend& backend, const StepSize& size);

  // Reads the dense weights. `experts` is null for a dense model.
  Executor(const Model& model, const Checkpoint& checkpoint, Backend& backend, ExpertSupply* experts, int pages);

  // Comes before any step that is larger than the last size given. Host memory becomes resident only in `run`.
  void reserve(const StepSize& size);
  const StepSize& reserved() const { return reserved_; }

  // With Outputs::listed, computes the logits of the step's output rows. With `all`, `project_rows` may follow.
  void run(const Step& step, Outputs outputs);
  void project_rows(int first_row, int rows);

  std::byte* page(int32_t page) const { return pages_->data() + page * page_bytes_; }
  void release_pages_from(int32_t page) { pages_->release_from(page * page_bytes_); }

  // One row, of those that the last call computed.
  void download_logits(int row, std::span<float> logits);

 private:
  void issue(const Step& step, Outputs outputs);
  void issue_head(const Rows& rows);
  Pass begin_pass(const Rows& residual) const;
  float* floats_at(uint64_t offset) const { return reinterpret_cast<float*>(activations_->data() + offset); }

  // Offsets in `activations_`, which starts with the residual stream, [tokens, width].
  struct Layout {
    Layout() = default;
    Layout(const Model& model, const StepSize& size);
    uint64_t outputs = 0;    // [sequences, width]
    uint64_t logits = 0;     // [sequences or score_rows, vocabulary]
    uint64_t temporary = 0;  // for the block at hand
    uint64_t end = 0;
  };

  const Model& model_;
  Backend& backend_;
  ExpertSupply* experts_;
  uint64_t page_bytes_;
  std::vector<Matrix> weights_;
  std::unique_ptr<Buffer> pages_;
  std::unique_ptr<Buffer> activations_;
  Layout layout_;
  StepSize reserved_;
};

}  // namespace sluice
