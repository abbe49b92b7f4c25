// Times prefill and decode on given tokens. A model's own output would not do: it can loop, and flatter any cache.
#pragma once

#include "engine/engine.h"

namespace sluice {

struct Workload {
  int prompt = 0;
  int generate = 0;  // for each stream
  int depth = 0;     // tokens in the context before the timing starts
  int streams = 1;

  // Streams share the tokens of their depth, and then go their own ways.
  size_t tokens_needed() const;
};

// `warm_up` first runs a little untimed, so that first-use costs stay out. That would also warm an expert cache.
Profile time_prefill(Engine& engine, const Workload& workload, std::span<const int32_t> tokens, bool warm_up);
Profile time_decode(Engine& engine, const Workload& workload, std::span<const int32_t> tokens, bool warm_up,
                    const RoutingObserver& observer);

// The weights and attention memory that an average decode step must read, with routing taken as even.
double decode_step_bytes(const Model& model, const Workload& workload);

}  // namespace sluice
