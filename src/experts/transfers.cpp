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
    const StoredMatrix& matrix = (*stored)[index];
    return slot + offset_in_slot(*stored, index) + (matrix.packing ? 0 : matrix.offset % read_alignment);
  };
  return {part(0), part(1), part(2)};
}

void Transfers::Piece::end(int failure) {
  // Before the owner's lock is taken, and while this piece still keeps its part from counting as arrived.
  if (landing != nullptr && failure == 0 && --landing->pieces_awaited == 0) {
    landing->band.assemble(landing->memory, landing->matrices);
  }
  owner->on_end_(*this, failure);
}

Transfers::Transfers(std::unique_ptr<Reader> reader, std::span<std::byte> landing_memory,
                     std::function<void(Piece&, int failure)> on_end)
    : on_end_(std::move(on_end)),
      pieces_per_advance_(landing_memory.empty() ? 1 : Packing::roles),
      reader_(std::move(reader)) {
  for (Piece& piece : pieces_) {
    piece.owner = this;
    idle_.push_back(&piece);
  }
  for (Landing& landing : landings_) {
    landing.memory = landing_memory.data() + idle_landings_.size() * (landing_memory.size() / landings_.size());
    idle_landings_.push_back(&landing);
  }
}

bool Transfers::has_room(const Pace& pace) const {
  return idle_.size() >= pieces_per_advance_ && !idle_landings_.empty() &&
         bytes_out_ + pace.piece_bytes <= pace.depth_bytes;
}

uint64_t Transfers::advance(int expert, Transfer& transfer, std::byte* slot, const Pace& pace) {
  if (transfer.next_part == 0 && transfer.stored->front().shape.rows == 0) {
    transfer.next_part = 1;
  }
  return (*transfer.stored)[transfer.next_part].packing ? advance_packed(expert, transfer, slot, pace)
                                                        : advance_plain(expert, transfer, slot, pace);
}

Transfers::Piece& Transfers::take_piece(int expert, Transfer& transfer, std::span<std::byte> to) {
  Piece& piece = *idle_.back();
  idle_.pop_back();
  piece.transfer = &transfer;
  piece.landing = nullptr;
  piece.expert = expert;
  piece.part = transfer.next_part;
  piece.bytes = to.size();
  piece.to = to;
  ++transfer.pieces_out[piece.part];
  if (is_idle()) {
    busy_since_s_ = now_s();
  }
  bytes_out_ += to.size();
  total_bytes_ += to.size();
  return piece;
}

uint64_t Transfers::advance_plain(int expert, Transfer& transfer, std::byte* slot, const Pace& pace) {
  const StoredMatrix& matrix = (*transfer.stored)[transfer.next_part];
  const uint64_t lead_bytes = matrix.offset % read_alignment;
  const uint64_t left_bytes = lead_bytes + matrix.shape.bytes() - transfer.next_offset;
  // Equal pieces, so that a matrix does not end in a sliver.
  const uint64_t bytes = round_up(ceil_div(left_bytes, ceil_div(left_bytes, pace.piece_bytes)), read_alignment);

  std::byte* to = slot + offset_in_slot(*transfer.stored, transfer.next_part) + transfer.next_offset;
  Piece& piece = take_piece(expert, transfer, {to, bytes});
  piece.file = matrix.file;
  piece.offset = matrix.offset - lead_bytes + transfer.next_offset;
  transfer.next_offset += bytes;
  if (bytes >= left_bytes) {
    ++transfer.next_part;
    transfer.next_offset = 0;
  }
  piece.start(*reader_, std::min(bytes, left_bytes));
  return bytes;
}

uint64_t Transfers::advance_packed(int expert, Transfer& transfer, std::byte* slot, const Pace& pace) {
  const StoredExpert& stored = *transfer.stored;
  const Band band(stored, transfer.next_part, static_cast<int>(transfer.next_offset),
                  std::min(pace.piece_bytes, Band::most_bytes));
  Landing& landing = *idle_landings_.back();
  idle_landings_.pop_back();
  landing.band = band;
  for (int part = 0; part < band.parts(); ++part) {
    landing.matrices[part] = slot + offset_in_slot(stored, transfer.next_part + part);
  }
  landing.pieces_awaited = landing.pieces_out = band.grids();

  uint64_t bytes = 0;
  for (int grid = 0; grid < band.grids(); ++grid) {
    const ByteRange range = band.range_of(grid);
    Piece& piece = take_piece(expert, transfer, {landing.memory + bytes, band.aligned_bytes(grid)});
    bytes += piece.bytes;
    piece.landing = &landing;
    piece.file = band.file_of(grid);
    piece.offset = round_down(range.begin, read_alignment);
    piece.start(*reader_, range.end - piece.offset);
  }
  transfer.next_part += band.is_last() ? band.parts() : 0;
  transfer.next_offset = band.is_last() ? 0 : band.end_line();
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
  if (piece.landing != nullptr && --piece.landing->pieces_out == 0) {
    idle_landings_.push_back(piece.landing);
  }
}

double Transfers::busy_s() const { return busy_s_ + (is_idle() ? 0 : now_s() - busy_since_s_); }

}  // namespace sluice
