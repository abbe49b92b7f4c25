// Keeps the index within its limits, and has a thread of its own make the folder follow it.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "base/pages.h"
#include "engine/store/folder.h"
#include "engine/store/index.h"

namespace sluice::store {

// The index changes at once, and each change leaves a chore, which the thread does in order. Now and then that thread
// surveys the folder, to learn what other servers and the user have done to it. One thread at a time calls these.
class Writer {
 public:
  static uint64_t memory_bytes(uint64_t entry_bytes, uint64_t limit_bytes);

  Writer(const Folder& folder, uint64_t entry_bytes, uint64_t limit_bytes);
  // Does the chores that are left.
  ~Writer();

  // The index, locked for the length of the call.
  template <class Question>
  auto ask(const Question& question) const {
    const std::lock_guard lock(mutex_);
    return question(index_);
  }
  bool has_buffer() const;
  void wait_until_written(const EntryName& name) const;

  // Not if it is stored. Nor does an entry that cannot be reached push out any other.
  bool wants(const EntryName& name) const;
  // Waits for a buffer, and has `fill` put in all but the checksum.
  void add(const EntryName& name, std::span<const EntryName> replaced, FunctionRef<void(std::span<std::byte>)> fill);
  // The same from the caller's buffer, of any size, which must stay as it is until it has been written. It does nothing
  // if the entry is stored, or would take most of the store.
  void add_in_place(const EntryName& name, std::span<std::byte> entry);
  void use(std::span<const EntryName> chain);
  // Dates it 1970, so that it is among the next to go.
  void demote(const EntryName& name);
  void remove(const EntryName& name);
  // Returns once the index knows the folder as it is now.
  void catch_up();

 private:
  struct Chore {
    enum class Kind { write, stamp, remove } kind;
    EntryName name;
    int64_t used_ns = 0;
    std::span<std::byte> entry;
    bool is_in_ring = false;
  };

  // These need the lock held.
  int64_t next_time_ns();
  bool fits(size_t entries, uint64_t bytes) const;
  bool admit(const Chore& write);
  void evict(const EntryName& name);
  void trim();

  // These run on the thread.
  void work();
  int perform(const Chore& chore);
  void settle(const Chore& chore, int error);
  void survey();

  std::span<std::byte> buffer(uint64_t write) const;

  const Folder& folder_;
  const uint64_t entry_bytes_;
  const uint64_t limit_bytes_;
  const Pages buffers_;  // a ring

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Index index_;
  std::deque<Chore> chores_;  // the first stays until it is done
  uint64_t writes_begun_ = 0;
  uint64_t writes_ended_ = 0;
  uint64_t allowed_bytes_ = 0;  // the limit, or less on a full disk
  int64_t latest_ns_ = 0;
  double surveyed_at_s_ = 0;
  uint64_t unsurveyed_bytes_ = 0;
  bool survey_is_due_ = false;
  bool has_noted_failure_ = false;
  bool has_noted_full_disk_ = false;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace sluice::store
