#include "experts/transfers.h"

#include <algorithm>
#include <numeric>

#include "base/phases.h"

namespace sluice {
namespace {

uint64_t offset_in_slot(const StoredExpert& expert, int part) {
  return std::accumulate(expert.begin(), expert.begin() + part, uint64_t{0},
                         [](uint64_t bytes, const StoredMatrix& matrix) { return bytes + room_for(matrix); });
}

}  // namespace

bool Transfer::has_parts(int count) const {
  return !failed && next_part >= count && std::accumulate(pieces_out.begin(), pieces_out.begin() + count, 0) == 0;
}

ExpertWeights Transfer::weights_in(const std::byte* slot) const {
  const auto part = [&](int index) {
    return slot + offset_in_slot(*stored, index) + (*stored)[index].offset % read_alignment;
  };
  return {part(0), part(1), part(2)};
}

Transfers::Transfers(std::unique_ptr<Reader> reader, std::function<void(Piece&, int failure)> on_end)
    : on_end_(std::move(on_end)), reader_(std::move(reader)) {
  for (Piece& piece : pieces_) {
    piece.owner = this;
    idle_.push_back(&piece);
  }
}

uint64_t Transfers::advance(int expert, Transfer& transfer, std::byte* slot, const Pace& pace) {
  const StoredMatrix& matrix = (*transfer.stored)[transfer.next_part];
  const uint64_t lead_bytes = matrix.offset % read_alignment;
  const uint64_t left_bytes = lead_bytes + matrix.shape.bytes() - transfer.next_offset;
  // Equal pieces, so that a matrix does not end in a sliver.
  const uint64_t bytes = round_up(ceil_div(left_bytes, ceil_div(left_bytes, pace.piece_bytes)), read_alignment);

  Piece& piece = *idle_.back();
  idle_.pop_back();
  piece.transfer = &transfer;
  piece.expert = expert;
  piece.part = transfer.next_part;
  piece.bytes = bytes;
  piece.file = matrix.file;
  piece.offset = matrix.offset - lead_bytes + transfer.next_offset;
  piece.to = {slot + offset_in_slot(*transfer.stored, piece.part) + transfer.next_offset, bytes};

  ++transfer.pieces_out[piece.part];
  transfer.next_offset += bytes;
  if (bytes >= left_bytes) {
    ++transfer.next_part;
    transfer.next_offset = 0;
  }
  if (is_idle()) {
    busy_since_s_ = now_s();
  }
  bytes_out_ += bytes;
  total_bytes_ += bytes;
  piece.start(*reader_, std::min(bytes, left_bytes));
  return bytes;
}

void Transfers::retire(Piece& piece, bool failed) {
  --piece.transfer->pieces_out[piece.part];
  piece.transfer->failed |= failed;
  bytes_out_ -= piece.bytes;
  if (is_idle()) {
    busy_s_ += now_s() - busy_since_s_;
  }
  idle_.push_back(&piece);
}

double Transfers::busy_s() const { return busy_s_ + (is_idle() ? 0 : now_s() - busy_since_s_); }

}  // namespace sluice
