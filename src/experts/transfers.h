// Moves experts from their files into slots, in aligned pieces that share the disk's queue.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "backend/operations.h"
#include "experts/catalogue.h"
#include "experts/whole_read.h"

namespace sluice {

// One expert's way into its slot. Its parts are asked for in order, and may arrive in any.
struct Transfer {
  static constexpr int parts = 3;

  const StoredExpert* stored = nullptr;
  int next_part = 0;  // all before `next_offset` in this part has been asked for
  uint64_t next_offset = 0;
  std::array<int, parts> pieces_out{};
  bool failed = false;

  bool wants_more() const { return next_part < parts && !failed; }
  bool is_idle() const { return pieces_out == std::array<int, parts>{}; }
  // Whether the first `count` parts have arrived whole.
  bool has_parts(int count) const;
  // Where the matrices lie, once they are in `slot`.
  ExpertWeights weights_in(const std::byte* slot) const;
};

// How reads of one kind go to the disk.
struct Pace {
  uint64_t piece_bytes;
  uint64_t depth_bytes;  // a piece is added only if the queue then holds no more than this
};

// It has no lock: its owner's must be held for every call.
class Transfers {
 public:
  struct Piece final : WholeRead {
    void end(int failure) override { owner->on_end_(*this, failure); }
    Transfers* owner = nullptr;
    Transfer* transfer = nullptr;
    int expert = 0;
    int part = 0;
    uint64_t bytes = 0;
  };

  // `on_end` is called on a reader's thread, with 0 or a WholeRead's failure. It must call `retire`.
  Transfers(std::unique_ptr<Reader> reader, std::function<void(Piece&, int failure)> on_end);

  bool has_room(const Pace& pace) const { return !idle_.empty() && bytes_out_ + pace.piece_bytes <= pace.depth_bytes; }
  // Asks for the next piece of a transfer that wants more, and returns its size.
  uint64_t advance(int expert, Transfer& transfer, std::byte* slot, const Pace& pace);
  void retire(Piece& piece, bool failed);

  bool is_idle() const { return bytes_out_ == 0; }
  uint64_t total_bytes() const { return total_bytes_; }
  // With at least one piece under way.
  double busy_s() const;

 private:
  std::function<void(Piece&, int failure)> on_end_;
  std::array<Piece, read_queue_depth> pieces_;
  std::vector<Piece*> idle_;
  uint64_t bytes_out_ = 0;
  uint64_t total_bytes_ = 0;
  double busy_s_ = 0;
  double busy_since_s_ = 0;
  std::unique_ptr<Reader> reader_;  // last, so that its threads end first
};

}  // namespace sluice
