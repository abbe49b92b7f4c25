// One answer to one prompt, as the scheduler takes it and reports on it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/timing.h"
#include "engine/profile.h"
#include "engine/sampler.h"

namespace sluice {

enum class FinishReason { stop, length, cancelled, failed };

// Called on the scheduler's thread, between steps, so each call must be quick.
class JobListener {
 public:
  virtual ~JobListener() = default;

  virtual bool is_cancelled() const = 0;
  // `done` includes `cached`.
  virtual void on_prefill(int /*done*/, int /*cached*/) {}
  // With `scores_prompt`, for each of its tokens but the first.
  virtual void on_prompt_token(const Choice& /*choice*/) {}
  // False once the answer is complete.
  virtual bool on_token(const Choice& choice) = 0;
  // The last call. `failure` explains FinishReason::failed.
  virtual void on_end(FinishReason reason, const Profile& profile, const std::string& failure) = 0;
};

struct Job {
  std::shared_ptr<const std::vector<int32_t>> prompt;  // not empty, and shorter than the context
  SamplingOptions sampling;
  std::optional<int> max_tokens;  // clamped to the room left; may be 0
  bool scores_prompt = false;     // the prompt is then computed whole, cached or not
  std::shared_ptr<JobListener> listener;
};

// A job that has begun.
struct TurnState {
  uint64_t id = 0;     // counts jobs from 1, in the order of their arrival
  double start_s = 0;  // on now_s()'s clock
  int prefilled_tokens = 0;
  Profile profile;  // so far
};

struct StepReport {
  double start_s = 0;
  double end_s = 0;
  int prefill_tokens = 0;  // that were computed
  int decode_tokens = 0;
  PhaseTimes phases;
  ExpertCounts experts;
  std::vector<KernelSpan> kernels;  // where each is timed
  int rejected_tokens = 0;          // drafts that were computed in vain, besides `decode_tokens`
};

struct Occupancy {
  std::span<const TurnState* const> running;
  int waiting = 0;
  int live_pages = 0;    // of running jobs
  int cached_pages = 0;  // in memory for a later prompt
  uint64_t stored_bytes = 0;
};

// Sees all that a scheduler does, on its thread.
class Witness {
 public:
  virtual ~Witness() = default;

  virtual void on_step(const StepReport& step) = 0;
  // Comes before the job's own listener hears of its end.
  virtual void on_turn_end(const TurnState& turn, FinishReason reason) = 0;
  // After every step, and whenever a job has come or gone.
  virtual void on_occupancy(const Occupancy& occupancy) = 0;
};

}  // namespace sluice
