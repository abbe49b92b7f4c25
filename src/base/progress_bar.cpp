#include "base/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/phases.h"
#include "base/sizes.h"

namespace sluice {
namespace {

constexpr double bar_interval_s = 0.1;
constexpr double line_interval_s = 15;
constexpr size_t bar_columns = 24;

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_duration(double seconds) {
  return seconds < 100 ? fmt::format("{:.0f} s", seconds) : fmt::format("{:.0f} min", seconds / 60);
}

}  // namespace

ProgressBar::ProgressBar(uint64_t total_bytes, uint64_t done_bytes)
    : total_bytes_(total_bytes),
      done_bytes_(done_bytes),
      started_s_(now_s()),
      shown_s_(started_s_),
      on_terminal_(isatty(STDERR_FILENO) == 1) {}

void ProgressBar::advance(uint64_t bytes) {
  done_bytes_ += bytes;
  new_bytes_ += bytes;
  const double now = now_s();
  if (now - shown_s_ >= (on_terminal_ ? bar_interval_s : line_interval_s)) {
    shown_s_ = now;
    show(now - started_s_);
  }
}

void ProgressBar::correct(uint64_t before_bytes, uint64_t after_bytes) {
  done_bytes_ = done_bytes_ - std::min(done_bytes_, before_bytes) + after_bytes;
}

void ProgressBar::erase_bar() {
  if (std::exchange(bar_is_drawn_, false)) {
    std::fputs("\r\x1B[K", stderr);
  }
}

void ProgressBar::show(double elapsed_s) {
  const uint64_t done_bytes = std::min(done_bytes_, total_bytes_);
  const double bytes_per_s = std::max(static_cast<double>(new_bytes_) / elapsed_s, 1.0);
  const std::string figures =
      fmt::format("{} of {}, {}/s, {} left", format_size(done_bytes), format_size(total_bytes_),
                  format_size(static_cast<uint64_t>(bytes_per_s)),
                  format_duration(static_cast<double>(total_bytes_ - done_bytes) / bytes_per_s));
  if (!on_terminal_) {
    note("{}", figures);
    return;
  }
  const std::string filled(done_bytes / ceil_div(total_bytes_ + 1, bar_columns), '=');
  const std::string line = fmt::format("[{:<{}}] {}", filled + '>', bar_columns, figures);
  // A line that wraps cannot be drawn over.
  std::fputs(("\r" + line.substr(0, terminal_columns() - 1) + "\x1B[K").c_str(), stderr);
  bar_is_drawn_ = true;
}

}  // namespace sluice
