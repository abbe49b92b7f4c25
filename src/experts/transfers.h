// Moves experts from their files into slots, in aligned pieces that share the disk's queue.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "backend/operations.h"
#include "experts/band.h"
#include "experts/catalogue.h"
#include "experts/whole_read.h"

namespace sluice {

// One expert's way into its slot. Its parts are asked for in order, and may arrive in any.
struct Transfer {
  static constexpr int parts = 3;

  const StoredExpert* stored = nullptr;
  int next_part = 0;         // all before `next_offset` in this part has been asked for
  uint64_t next_offset = 0;  // in bytes, or in lines if the part is packed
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

// A plain matrix is read straight into its slot. A band of a packed one lands elsewhere, one piece for each grid, and
// the reader's thread that ends the last of them assembles it in the slot.
// It has no lock: its owner's must be held for every call.
class Transfers {
 public:
  struct Landing {
    std::byte* memory = nullptr;
    Band band;
    std::array<std::byte*, 2> matrices{};
    int pieces_out = 0;
    std::atomic<int> pieces_awaited{0};  // stays above 0 if one fails
  };

  struct Piece final : WholeRead {
    void end(int failure) override;
    Transfers* owner = nullptr;
    Transfer* transfer = nullptr;
    Landing* landing = nullptr;
    int expert = 0;
    int part = 0;
    uint64_t bytes = 0;
  };

  // `on_end` is called on a reader's thread, with 0 or a WholeRead's failure. It must call `retire`.
  // `landing_memory` is aligned, and has Band::landing_bytes.
  Transfers(std::unique_ptr<Reader> reader, std::span<std::byte> landing_memory,
            std::function<void(Piece&, int failure)> on_end);

  bool has_room(const Pace& pace) const;
  // Asks for the next piece or band of a transfer that wants more, and returns its size.
  uint64_t advance(int expert, Transfer& transfer, std::byte* slot, const Pace& pace);
  void retire(Piece& piece, bool failed);

  bool is_idle() const { return bytes_out_ == 0; }
  uint64_t total_bytes() const { return total_bytes_; }
  // With at least one piece under way.
  double busy_s() const;

 private:
  uint64_t advance_plain(int expert, Transfer& transfer, std::byte* slot, const Pace& pace);
  uint64_t advance_packed(int expert, Transfer& transfer, std::byte* slot, const Pace& pace);
  Piece& take_piece(int expert, Transfer& transfer, std::span<std::byte> to);

  std::function<void(Piece&, int failure)> on_end_;
  std::array<Piece, read_queue_depth> pieces_;
  std::vector<Piece*> idle_;
  size_t pieces_per_advance_;  // at most
  std::array<Landing, Band::most_at_once> landings_;
  std::vector<Landing*> idle_landings_;
  uint64_t bytes_out_ = 0;
  uint64_t total_bytes_ = 0;
  double busy_s_ = 0;
  double busy_since_s_ = 0;
  std::unique_ptr<Reader> reader_;  // last, so that its threads end first
};

}  // namespace sluice
