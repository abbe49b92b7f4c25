#include "engine/benchmark.h"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

// Fetching the logits waits for the device.
void feed(Engine& engine, Sequence& sequence, std::span<const int32_t> tokens) {
  for (size_t done = 0, count = 0; done < tokens.size(); done += count) {
    count = std::min<size_t>(engine.plan().chunk, tokens.size() - done);
    const Work work{&sequence, tokens.subspan(done, count), done + count == tokens.size(),
                    std::ssize(tokens) > engine.plan().bulk_above()};
    engine.step({&work, 1});
  }
  if (!tokens.empty()) {
    engine.logits(0);
  }
}

template <class Body>
double timed(Engine& engine, const Body& body) {
  engine.take_profile();
  const double start_s = now_s();
  body();
  return now_s() - start_s;
}

}  // namespace

size_t Workload::tokens_needed() const { return depth + std::max<size_t>(prompt, size_t{1} * generate * streams); }

Profile time_prefill(Engine& engine, const Workload& workload, std::span<const int32_t> tokens, bool warm_up) {
  Sequence sequence = engine.new_sequence();
  feed(engine, sequence, tokens.first(workload.depth));
  const std::span<const int32_t> prompt = tokens.subspan(workload.depth, workload.prompt);
  if (warm_up) {
    feed(engine, sequence, prompt.first(std::min(workload.prompt, engine.plan().chunk)));
    sequence.truncate(workload.depth);
  }
  const double seconds = timed(engine, [&] { feed(engine, sequence, prompt); });
  Profile profile = engine.take_profile();
  profile.prefill_s = seconds;
  profile.prefill_phases = profile.phases;
  profile.prompt_tokens = workload.prompt;
  profile.forwards = 1;
  return profile;
}

Profile time_decode(Engine& engine, const Workload& workload, std::span<const int32_t> tokens, bool warm_up,
                    const RoutingObserver& observer) {
  std::vector<Sequence> sequences;
  for (int stream = 0; stream < workload.streams; ++stream) {
    feed(engine, sequences.emplace_back(engine.new_sequence()), tokens.first(workload.depth));
  }
  std::vector<Work> batch(workload.streams);
  const auto decode = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      for (int stream = 0; stream < workload.streams; ++stream) {
        batch[stream] = {&sequences[stream], tokens.subspan(workload.depth + stream * workload.generate + step, 1)};
      }
      engine.step(batch);
      for (int stream = 0; stream < workload.streams; ++stream) {
        engine.logits(stream);
      }
    }
  };
  decode(warm_up ? std::min(workload.generate, 2) : 0);
  for (Sequence& sequence : sequences) {
    sequence.truncate(workload.depth);
  }
  if (observer) {
    engine.observe_routing(observer);
  }
  const double seconds = timed(engine, [&] { decode(workload.generate); });
  Profile profile = engine.take_profile();
  profile.decode_s = seconds;
  profile.completion_tokens = workload.generate * workload.streams;
  profile.forwards = workload.generate;
  return profile;
}

double decode_step_bytes(const Model& model, const Workload& workload) {
  const ModelSize size = model.size();
  const double share_per_token =
      static_cast<double>(size.expert_bytes_per_token) / std::max<uint64_t>(size.expert_bytes, 1);
  const double share_per_step = 1 - std::pow(1 - share_per_token, workload.streams);
  const double context_tokens = workload.streams * (workload.depth + workload.generate / 2.0);
  return size.dense_bytes_per_token + share_per_step * size.expert_bytes +
         context_tokens * model.needs().page_bytes / page_tokens;
}

}  // namespace sluice
