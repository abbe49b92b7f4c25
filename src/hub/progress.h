// Reports a download on standard error: a bar on a terminal, an occasional line anywhere else.
#pragma once

#include <cstdint>

namespace sluice::hub {

class Progress {
 public:
  Progress(uint64_t total_bytes, uint64_t done_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase_bar(); }

  // Bytes came from the network.
  void receive(uint64_t bytes);
  // A file that was counted as holding `before_bytes` turned out to hold `after_bytes`.
  void correct(uint64_t before_bytes, uint64_t after_bytes);
  // To be called before anything else is printed.
  void erase_bar();

  uint64_t received_bytes() const { return received_bytes_; }

 private:
  void show(double elapsed_s);

  uint64_t total_bytes_;
  uint64_t done_bytes_;
  uint64_t received_bytes_ = 0;
  double started_s_;
  double shown_s_;
  bool on_terminal_;
  bool bar_is_drawn_ = false;
};

}  // namespace sluice::hub
