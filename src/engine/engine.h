// A loaded model that advances a batch of sequences one step at a time, within its plan.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/placement.h"
#include "engine/profile.h"
#include "engine/sequence_cache.h"
#include "model/executor.h"
#include "model/streamed_experts.h"

namespace sluice {

// One sequence's part of a step.
struct Work {
  Sequence* sequence;
  std::span<const int32_t> tokens;
  bool wants_logits = true;  // after its last token
  bool in_bulk = false;      // see Plan::is_bulk
};

// A step that fails leaves every sequence as it was, and the engine usable.
class Engine {
 public:
  // Reads the dense weights, or fails with the plan's refusal. The model must outlive the engine.
  Engine(const Checkpoint& checkpoint, const Model& model, Placement placement);

  const Model& model() const { return model_; }
  const Plan& plan() const { return placement_.plan; }
  Backend& backend() const { return *placement_.backend; }

  Sequence new_sequence() { return Sequence(cache_); }

  // Fails unless all are in the vocabulary.
  void check_tokens(std::span<const int32_t> tokens) const;

  // At most `plan().chunk` tokens in all.
  void step(std::span<const Work> batch);
  // The logits that the last step gave the `output`-th work that wanted them. Valid, and free to change, until the
  // next call.
  std::span<float> logits(int output);
  // A step of one sequence that shows the logits after each of its tokens.
  void step_showing_all(Work work, FunctionRef<void(int index, std::span<float> logits)> show);

  // Reads every expert now, if the cache can hold them all, and says whether all are in memory.
  bool load_all_experts();
  void observe_routing(RoutingObserver observer);
  uint64_t context_bytes() const;

  // The phases and expert counts since the last call.
  Profile take_profile();

 private:
  void run(std::span<const Work> batch, Outputs outputs);
  void share_memory(int tokens);
  uint64_t cache_bytes(const StepSize& size) const;

  const Model& model_;
  Placement placement_;
  uint64_t page_bytes_;
  uint64_t whole_cache_bytes_;
  SequenceCache cache_;
  std::unique_ptr<ExpertStore> store_;  // none on a GPU, or for a dense model
  std::unique_ptr<ExpertSupply> supply_;
  std::unique_ptr<Executor> executor_;
  // As of the expert cache's last resize.
  int pages_shared_ = 0;
  bool cache_is_whole_ = false;
  ExpertCounts counted_;

  std::vector<int32_t> step_tokens_;
  std::vector<StepSequence> step_sequences_;
  std::vector<int32_t> step_outputs_;
  std::vector<float> logits_;  // [vocabulary]
};

}  // namespace sluice
