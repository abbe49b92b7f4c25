#include "server/observatory/trace.h"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/sizes.h"
#include "server/observatory/phase_names.h"

namespace sluice::server {
namespace {

// Viewers group tracks by process, and name them by thread.
struct Track {
  int process = 0;
  uint64_t thread = 0;
};

constexpr int engine_process = 1;
constexpr int turns_process = 2;
constexpr Track steps_track{engine_process, 1};
constexpr Track kernels_track{engine_process, 2};

// Times are rounded to whole microseconds as instants, never as lengths, so that slices nest and abut exactly.
class TraceWriter {
 public:
  TraceWriter(double origin_s, FunctionRef<void(std::string_view)> write) : origin_s_(origin_s), write_(write) {}

  void name(const char* kind, Track track, const std::string& name) {
    add({{"ph", "M"}, {"name", kind}, {"pid", track.process}, {"tid", track.thread}, {"args", {{"name", name}}}});
  }

  // One that would be empty is left out.
  void slice(Track track, const char* name, double from_s, double to_s, const Json& arguments = Json::object()) {
    if (const int64_t length_us = microseconds(to_s) - microseconds(from_s); length_us > 0) {
      add({{"ph", "X"},
           {"name", name},
           {"pid", track.process},
           {"tid", track.thread},
           {"ts", microseconds(from_s)},
           {"dur", length_us},
           {"args", arguments}});
    }
  }

  // Kernels take a few microseconds, so theirs are rounded to nanoseconds. None starts before the last has ended.
  void kernel(const KernelSpan& span) {
    const int64_t from_ns = std::max(nanoseconds(span.start_s), kernels_end_ns_);
    kernels_end_ns_ = std::max(nanoseconds(span.start_s + span.seconds), from_ns);
    add({{"ph", "X"},
         {"name", span.name},
         {"cat", name_of(span.phase)},
         {"pid", kernels_track.process},
         {"tid", kernels_track.thread},
         {"ts", from_ns / 1e3},
         {"dur", (kernels_end_ns_ - from_ns) / 1e3}});
  }

  void counters(const char* name, double at_s, const Json& values) {
    add({{"ph", "C"}, {"name", name}, {"pid", engine_process}, {"ts", microseconds(at_s)}, {"args", values}});
  }

  void end() { write_(text_ + "\n]}\n"); }

 private:
  int64_t microseconds(double at_s) const { return std::llround(1e6 * (at_s - origin_s_)); }
  int64_t nanoseconds(double at_s) const { return std::llround(1e9 * (at_s - origin_s_)); }

  void add(const Json& event) {
    text_ += std::exchange(separator_, ",\n");
    text_ += format_json(event);
    if (text_.size() >= 32 * kib) {
      write_(std::exchange(text_, {}));
    }
  }

  double origin_s_;
  FunctionRef<void(std::string_view)> write_;
  std::string text_ = R"({"displayTimeUnit":"ms","traceEvents":[)";
  const char* separator_ = "\n";
  int64_t kernels_end_ns_ = 0;
};

void write_turn(TraceWriter& trace, const TurnState& turn, double end_s, const Json& arguments) {
  const Track track{turns_process, steps_track.thread + turn.id};
  const Profile& profile = turn.profile;
  const double decode_start_s =
      profile.completion_tokens > 0 ? std::min(turn.start_s + profile.prefill_s, end_s) : end_s;
  trace.name("thread_name", track, "turn " + std::to_string(turn.id));
  trace.slice(track, "queue", turn.start_s - profile.queue_s, turn.start_s);
  trace.slice(track, "turn", turn.start_s, end_s, arguments);
  trace.slice(track, "prefill", turn.start_s, decode_start_s);
  trace.slice(track, "decode", decode_start_s, end_s);
}

void write_step(TraceWriter& trace, const LoggedStep& logged) {
  const StepReport& step = logged.report;
  const char* kind = step.prefill_tokens == 0 ? "decode step" : step.decode_tokens == 0 ? "prefill step" : "mixed step";
  trace.slice(steps_track, kind, step.start_s, step.end_s,
              {{"prefill_tokens", step.prefill_tokens},
               {"decode_tokens", step.decode_tokens},
               {"rejected_tokens", step.rejected_tokens},
               {"expert_hits", step.experts.hits},
               {"expert_misses", step.experts.misses},
               {"disk_bytes", step.experts.disk_bytes},
               {"expert_disk_s", step.experts.disk_s}});
  double at_s = step.start_s;
  for (const NamedPhase& phase : named_phases(step.phases, step.end_s - step.start_s)) {
    const double from_s = std::exchange(at_s, std::min(at_s + phase.seconds, step.end_s));
    trace.slice(steps_track, phase.name, from_s, at_s);
  }
  for (const KernelSpan& span : step.kernels) {
    trace.kernel(span);
  }
  trace.counters("turns", step.start_s, {{"running", logged.running}, {"waiting", logged.waiting}});
  trace.counters("experts", step.start_s, {{"hits", step.experts.hits}, {"misses", step.experts.misses}});
}

}  // namespace

void write_trace(const Turns& turns, const std::deque<LoggedStep>& steps, double origin_s, double end_s,
                 FunctionRef<void(std::string_view piece)> write) {
  TraceWriter trace(origin_s, write);
  trace.name("process_name", steps_track, "Engine");
  trace.name("thread_name", steps_track, "steps");
  if (std::ranges::any_of(steps, [](const LoggedStep& step) { return !step.report.kernels.empty(); })) {
    trace.name("thread_name", kernels_track, "GPU kernels");
  }
  trace.name("process_name", {turns_process}, "Turns");
  for (const EndedTurn& turn : turns.ended) {
    Json arguments = turn.state.profile.to_json();
    arguments["finish_reason"] = name_of(turn.reason);
    write_turn(trace, turn.state, turn.state.start_s + turn.state.profile.wall_s(), arguments);
  }
  for (const TurnState& turn : turns.running) {
    write_turn(trace, turn, end_s, turn.profile.to_json());
  }
  for (const LoggedStep& step : steps) {
    write_step(trace, step);
  }
  trace.end();
}

}  // namespace sluice::server
