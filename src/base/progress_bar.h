// Reports a download or a long write on standard error: a bar on a terminal, an occasional line anywhere else.
#pragma once

#include <cstdint>

namespace sluice {

class ProgressBar {
 public:
  ProgressBar(uint64_t total_bytes, uint64_t done_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase_bar(); }

  void advance(uint64_t bytes);
  // A file that was counted as holding `before_bytes` turned out to hold `after_bytes`.
  void correct(uint64_t before_bytes, uint64_t after_bytes);
  // To be called before anything else is printed.
  void erase_bar();

  // Those done since this was made.
  uint64_t new_bytes() const { return new_bytes_; }

 private:
  void show(double elapsed_s);

  uint64_t total_bytes_;
  uint64_t done_bytes_;
  uint64_t new_bytes_ = 0;
  double started_s_;
  double shown_s_;
  bool on_terminal_;
  bool bar_is_drawn_ = false;
};

}  // namespace sluice
