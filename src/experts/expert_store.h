// The routed experts as a cache over their files: it reads what a layer lacks while the layer computes what it has.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/operations.h"
#include "experts/expert_counts.h"
#include "experts/expert_slots.h"
#include "experts/transfers.h"

namespace sluice {

enum class Tier : char { gpu, ram, disk };

class ExpertStore;

// Holds one layer's experts for one step. A leased expert is never evicted; the leases end one by one as `next` moves
// on, so a layer may need more experts than the cache holds.
class ExpertLeases final : public ExpertFeed {
 public:
  ExpertLeases(const ExpertLeases&) = delete;
  ExpertLeases& operator=(const ExpertLeases&) = delete;
  ~ExpertLeases() override;

  // Fails if a read did. No part of that expert is kept, and the store stays usable.
  bool next(ExpertArrivals& arrivals) override;
  const ExpertWeights* table() const;
  // Whether `next` may have to wait for the disk.
  bool awaits_reads() const;

 private:
  friend ExpertStore;
  explicit ExpertLeases(ExpertStore& store) : store_(store) {}
  ExpertStore& store_;
};

// One thread drives the store; the reader's threads keep the disk's queue filled behind it.
class ExpertStore {
 public:
  // The catalogue must outlive the store. `paths` name its files in errors. `memory` is as for ExpertSlots.
  ExpertStore(const ExpertCatalogue& catalogue, std::vector<std::filesystem::path> paths,
              std::unique_ptr<Reader> reader, std::span<std::byte> memory = {}, const EvictionSettings& eviction = {});
  ~ExpertStore();

  // Between steps. The cache's resident size stays within `bytes`, or its least if that is more.
  void resize(uint64_t bytes);
  // See EvictionPolicy.
  void begin_step(int tokens, bool may_be_evicted = true);
  void resume(std::span<const float> habits);
  // Between steps. Fills the free slots in the background, with the experts that are used most, until the next
  // `begin_step` or `resize`. No count includes those reads.
  void warm();

  // Starts reading, in file order, those of `routed` that are absent. It may name an expert many times, once for each
  // token. One layer's leases exist at a time.
  ExpertLeases acquire(int layer, std::span<const int32_t> routed);
  // A guess at the next `acquire`, likeliest first. It is read only while the disk has nothing better to do.
  void prefetch(int layer, std::span<const int32_t> guessed);
  // Says which of a layer's experts are cached or on their way. False if there is room for them all anyway.
  bool find_cached(int layer, std::span<bool> is_cached) const;

  // For a cache on a GPU above this one. Experts are numbered across all layers here.
  int first_expert(int layer) const { return first_expert_[layer]; }
  const EvictionPolicy& policy() const { return policy_; }
  // An expert that is on the GPU gains heat, but is neither leased nor counted.
  void set_on_gpu(int expert, bool is_on_gpu);
  bool has(int expert) const;
  float marginal_heat() const;
  // Keeps an expert that is whole in its slot, until as many calls of `release`. Nothing if it is not.
  std::optional<ExpertWeights> hold(int expert);
  void release(int expert);
  // Reads an expert that only the GPU has, while the disk has nothing else to do, so that the GPU can let it go.
  void restore(int expert);

  // Any thread may call these, also during a step.
  ExpertCounts counts() const;
  uint64_t resident_bytes() const;
  // For each expert, numbered across all layers, the nearest place that has it whole.
  std::vector<Tier> tiers() const;
  const std::vector<std::filesystem::path>& paths() const { return paths_; }

 private:
  friend ExpertLeases;

  struct Entry {
    Transfer transfer;
    bool loading = false;  // it has a slot, and its transfer has not ended
    // Who wants it. Any of them keeps it in its slot.
    bool leased = false;
    bool guessed = false;
    bool restoring = false;
    bool warming = false;
    int holds = 0;
    uint64_t guessed_bytes = 0;
    bool announced = false;  // its gate and up, to the layer at hand

    bool pinned() const { return loading || leased || guessed || holds > 0; }
  };

  // These three take the lock; the rest need it held.
  bool next_arrivals(ExpertArrivals& arrivals);
  void end_leases();
  void on_piece_end(Transfers::Piece& piece, int failure);

  bool is_whole(int expert) const { return slots_.memory_of(expert) != nullptr && !entries_[expert].loading; }
  void quieten(std::unique_lock<std::mutex>& lock);
  int lead_of(int expert) const;
  bool start_loading(int expert);
  bool feed_disk(const std::vector<int>& experts, size_t& cursor, const Pace& pace);
  void feed_disk();
  void settle(int expert);
  void drop_guesses();
  void stop_warming();
  void announce_arrivals();

  std::vector<std::filesystem::path> paths_;
  std::vector<int> first_expert_;  // [layers + 1]: experts are numbered across all layers
  EvictionPolicy policy_;
  ExpertSlots slots_;
  std::vector<Entry> entries_;

  mutable std::mutex mutex_;
  std::condition_variable progress_;
  ExpertCounts counts_;
  int step_tokens_ = 1;

  // The layer at hand.
  int layer_ = 0;
  std::vector<int> awaited_;  // leased, and not yet handed over whole
  std::vector<int> missing_;  // those that had to be read, in the order of reading
  size_t next_missing_ = 0;
  int reading_ahead_ = 0;     // missing ones that have a slot and are still leased
  std::vector<int> gate_up_;  // the latest arrivals, numbered within the layer
  std::vector<int> down_;
  std::vector<ExpertWeights> table_;
  std::string failure_;

  std::vector<int> guesses_;
  size_t next_guess_ = 0;
  std::vector<int> restores_;  // the one that is being read, if any
  size_t next_restore_ = 0;
  std::vector<int> warming_;
  size_t next_warming_ = 0;
  double busy_before_warming_s_ = 0;
  ExpertCounts warmed_;  // its bytes and its time

  Transfers transfers_;  // last, so that the reader's threads end first
};

}  // namespace sluice
