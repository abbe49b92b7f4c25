#include "model/state_journal.h"

#include <utility>

namespace sluice {

void StateJournal::open(std::byte* memory) {
  free_ = memory;
  convolutions_.clear();
  scans_.clear();
  poolings_.clear();
}

float* StateJournal::take(int width) {
  return reinterpret_cast<float*>(std::exchange(free_, free_ + bytes_for(width)));
}

// Each has all its inputs, so their order is free.
void StateJournal::replay(Backend& backend, int rows) const {
  for (Convolve op : convolutions_) {
    op.out.count = rows;
    backend.recurrent().convolve(op);
  }
  for (Scan op : scans_) {
    op.out.count = rows;
    backend.recurrent().scan(op);
  }
  for (StoreLatents op : poolings_) {
    op.values.count = rows;
    backend.latent().store(op);
  }
}

}  // namespace sluice
