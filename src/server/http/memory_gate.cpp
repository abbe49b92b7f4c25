#include "server/http/memory_gate.h"

namespace sluice::server {

MemoryGate::Share::Share(MemoryGate& gate, uint64_t bytes) : gate_(gate), bytes_(bytes) {
  std::unique_lock lock(gate.mutex_);
  const uint64_t turn = gate.arrived_++;
  gate.changed_.wait(lock, [&] { return turn == gate.admitted_ && bytes <= gate.free_bytes_; });
  ++gate.admitted_;
  gate.free_bytes_ -= bytes;
  gate.changed_.notify_all();
}

MemoryGate::Share::~Share() {
  const std::scoped_lock lock(gate_.mutex_);
  gate_.free_bytes_ += bytes_;
  gate_.changed_.notify_all();
}

uint64_t MemoryGate::waiting() const {
  const std::scoped_lock lock(mutex_);
  return arrived_ - admitted_;
}

}  // namespace sluice::server
