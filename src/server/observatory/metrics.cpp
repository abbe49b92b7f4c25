#include "server/observatory/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "backend/operations.h"
#include "base/machine.h"
#include "server/observatory/journal.h"
#include "server/observatory/phase_names.h"

namespace sluice::server {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

// Every series is made at the start: a scrape then always has the same ones, and the engine's thread looks none up.
class Metrics::Series {
 public:
  Series() {
    Family<Counter>& by_reason = counters("sluice_turns_total", "Turns that have ended.");
    for (size_t reason = 0; reason < turns.size(); ++reason) {
      turns[reason] = &by_reason.Add({{"finish_reason", name_of(static_cast<FinishReason>(reason))}});
    }
    Family<Counter>& by_phase = counters("sluice_phase_seconds_total", "The time of all steps, by phase.");
    for (size_t phase = 0; phase < phase_s.size(); ++phase) {
      phase_s[phase] = &by_phase.Add({{"phase", named_phases({}, 0)[phase].name}});
    }
  }

  prometheus::Registry registry;

  std::array<Counter*, 4> turns{};
  Counter& prompt_tokens = counter("sluice_prompt_tokens_total", "Prompt tokens of ended turns, cached ones too.");
  Counter& cached_tokens = counter("sluice_cached_tokens_total", "Those of them that the prefix cache gave.");
  Counter& completion_tokens = counter("sluice_completion_tokens_total", "Tokens that ended turns generated.");
  Histogram& queue_s = histogram("sluice_queue_seconds", "From a turn's arrival to its start.");
  Histogram& first_token_s =
      histogram("sluice_time_to_first_token_seconds", "From a turn's arrival to its first token.");
  Histogram& turn_s = histogram("sluice_turn_seconds", "From a turn's start to its end.");
  Gauge& running = gauge("sluice_turns_running", "Turns in progress.");
  Gauge& waiting = gauge("sluice_turns_waiting", "Turns in the queue.");

  Counter& steps = counter("sluice_steps_total", "Passes of a batch through the model.");
  Family<Counter>& step_tokens = counters("sluice_step_tokens_total", "Tokens that steps computed.");
  Counter& prefill_tokens = step_tokens.Add({{"part", "prefill"}});
  Counter& decode_tokens = step_tokens.Add({{"part", "decode"}});
  Counter& rejected_tokens = step_tokens.Add({{"part", "rejected"}});
  std::array<Counter*, 5> phase_s{};
  Counter& hits = counter("sluice_expert_hits_total", "Experts that a layer found in memory.");
  Counter& misses = counter("sluice_expert_misses_total", "Experts that were read for a layer.");
  Counter& disk_bytes = counter("sluice_expert_disk_bytes_total", "Bytes of experts read from disk.");
  Counter& disk_s = counter("sluice_expert_disk_seconds_total", "Time with a read of an expert under way.");
  Counter& gpu_hits = counter("sluice_expert_gpu_hits_total", "Experts that a layer found in the GPU's cache.");
  Counter& crossed = counter("sluice_experts_crossed_total", "Experts that were sent to the GPU for a layer.");
  Counter& left_to_cpu = counter("sluice_experts_on_cpu_total", "Experts that the CPU computed for the GPU.");
  Counter& pcie_bytes = counter("sluice_expert_pcie_bytes_total", "Bytes of experts sent to the GPU.");

  Gauge& budget_bytes = gauge("sluice_memory_budget_bytes", "The budget of the device that runs the model.");
  Family<Gauge>& memory_bytes = gauges("sluice_memory_bytes", "What is in use of the budget.");
  Gauge& resident_bytes = gauge("process_resident_memory_bytes", "The resident size of the process.");
  Gauge& live_tokens = gauge("sluice_context_tokens", "Tokens in the pages of running turns.");
  Gauge& kept_tokens = gauge("sluice_prefix_cache_memory_tokens", "Tokens in the pages kept for later prompts.");
  Gauge& stored_bytes = gauge("sluice_prefix_cache_disk_bytes", "The size of the prefix cache on disk.");

 private:
  Family<Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  Counter& counter(const char* name, const char* help) { return counters(name, help).Add({}); }
  Gauge& gauge(const char* name, const char* help) { return gauges(name, help).Add({}); }

  // From a GPU's first token to a long prompt from disk.
  Histogram& histogram(const char* name, const char* help) {
    const Histogram::BucketBoundaries bounds_s{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800};
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add({}, bounds_s);
  }
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}
Metrics::~Metrics() = default;

void Metrics::on_step(const StepReport& step) {
  series_->steps.Increment();
  series_->prefill_tokens.Increment(step.prefill_tokens);
  series_->decode_tokens.Increment(step.decode_tokens);
  series_->rejected_tokens.Increment(step.rejected_tokens);
  const std::array phases = named_phases(step.phases, step.end_s - step.start_s);
  for (size_t phase = 0; phase < phases.size(); ++phase) {
    series_->phase_s[phase]->Increment(phases[phase].seconds);
  }
  series_->hits.Increment(step.experts.hits);
  series_->misses.Increment(step.experts.misses);
  series_->disk_bytes.Increment(step.experts.disk_bytes);
  series_->disk_s.Increment(step.experts.disk_s);
  series_->gpu_hits.Increment(step.experts.gpu_hits);
  series_->crossed.Increment(step.experts.crossed);
  series_->left_to_cpu.Increment(step.experts.left_to_cpu);
  series_->pcie_bytes.Increment(step.experts.pcie_bytes);
}

void Metrics::on_turn_end(const TurnState& turn, FinishReason reason) {
  const Profile& profile = turn.profile;
  series_->turns.at(static_cast<size_t>(reason))->Increment();
  series_->prompt_tokens.Increment(profile.prompt_tokens);
  series_->cached_tokens.Increment(profile.cached_tokens);
  series_->completion_tokens.Increment(profile.completion_tokens);
  series_->queue_s.Observe(profile.queue_s);
  series_->turn_s.Observe(profile.wall_s());
  if (profile.forwards > 0) {
    series_->first_token_s.Observe(profile.queue_s + profile.prefill_s);
  }
}

void Metrics::on_occupancy(const Occupancy& occupancy) {
  series_->running.Set(occupancy.running.size());
  series_->waiting.Set(occupancy.waiting);
  series_->live_tokens.Set(occupancy.live_pages * page_tokens);
  series_->kept_tokens.Set(occupancy.cached_pages * page_tokens);
  series_->stored_bytes.Set(occupancy.stored_bytes);
}

std::string Metrics::scrape(const MemoryUse& memory) {
  series_->budget_bytes.Set(memory.budget_bytes);
  for (const auto& [use, bytes] : memory.by_use()) {
    series_->memory_bytes.Add({{"use", use}}).Set(bytes);
  }
  series_->resident_bytes.Set(resident_bytes());
  return prometheus::TextSerializer().Serialize(series_->registry.Collect());
}

}  // namespace sluice::server
