// Divides a memory budget among dense weights, context, scratch and experts, from sizes alone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "engine/load_options.h"
#include "engine/own_memory.h"
#include "experts/expert_slots.h"
#include "model/sequence_memory.h"

namespace sluice {

inline constexpr int smallest_chunk = 32;
// Tokens of context: the least that is planned, enough for a chat, and for coding agents, which open with a prompt of
// up to about 25,000.
inline constexpr int smallest_context = 512;
inline constexpr int useful_context = 4096;
inline constexpr int agent_context = 32768;

// What a model's sequences keep of one kind of memory.
struct SequenceDemand {
  uint64_t page_bytes = 0;
  OwnShape own;
};

// What a model needs of one kind of memory.
struct Demand {
  uint64_t program_bytes = 0;  // code, vocabulary and the like
  uint64_t weight_bytes = 0;   // those that always stay
  CacheBounds experts;         // those that come and go
  SequenceDemand kept;
  std::optional<SequenceDemand> kept_in_8_bits;  // for a refusal's remedy
  uint64_t snapshot_bytes = 0;                   // of one, if they are kept in this memory
  int model_context = 0;
  int sequences = 1;
  PagePool pool = PagePool::separate;
  // Verifying drafts is a part of the minimum only for a drafter's sake.
  FunctionRef<uint64_t(int chunk, int context, bool verifies)> scratch_bytes;
  bool speculates = false;
  uint64_t drafter_bytes = 0;  // a part of the weights
};

struct Budget {
  uint64_t bytes = 0;
  std::string source;  // ends the sentence "...but", as "--memory is" does
  std::optional<int> context;
  std::optional<int> chunk;
  int least_context = 0;
};

struct Plan {
  uint64_t budget_bytes = 0;
  uint64_t minimum_bytes = 0;
  // What the expert cache shares with the context and a step's scratch. Those two take their part as they need it.
  uint64_t shared_bytes = 0;
  int context = 0;     // for each sequence
  int pages = 0;       // for all of them
  int kept_pages = 0;  // how many may fill with prefixes before the oldest make way
  int chunk = 0;
  int sequences = 0;      // in one step; in a shared pool, only as many as there is room for their own memory
  int snapshots = 0;      // in RAM, as a part of the program's memory
  bool verifies = false;  // steps may have drafts
  std::string refusal;    // why it does not fit, and the remedy; empty if it does

  // Some budget would cut a prefill of more tokens than this into chunks. It then goes in bulk (see Step) under every
  // budget, so that --memory never changes an answer. A shorter one is free to use the kernels made for few tokens.
  int bulk_above() const;
  // The most of each that is ever in use.
  PerKind<int> units(const OwnShape& own) const;
  // What those take, but for the pages.
  uint64_t own_bytes(const OwnShape& own) const;
};

Plan make_plan(Demand demand, const Budget& budget);

struct SnapshotRoom {
  int snapshots = 0;
  uint64_t bytes = 0;
};

// They are no part of any minimum: a model runs without them, but computes every prompt from its start.
SnapshotRoom plan_snapshots(uint64_t spare_bytes, uint64_t snapshot_bytes);

// How much of the room that experts and context share may fill with prefixes that no request is using.
uint64_t kept_prefix_bytes(uint64_t room_bytes, const CacheBounds& experts);

}  // namespace sluice
