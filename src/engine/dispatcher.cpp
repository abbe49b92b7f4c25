#include "engine/dispatcher.h"

#include <numeric>
#include <utility>

namespace sluice {

Dispatcher::Verdict Dispatcher::submit(std::vector<Job> jobs) {
  const size_t tokens = std::accumulate(jobs.begin(), jobs.end(), size_t{0},
                                        [](size_t total, const Job& job) { return total + job.prompt->size(); });
  const std::scoped_lock lock(mutex_);
  if (closed_) {
    return Verdict::closed;
  }
  if (jobs_ > 0 && (jobs_ + std::ssize(jobs) > job_limit_ || tokens_ + tokens > token_limit)) {
    return Verdict::full;
  }
  jobs_ += static_cast<int>(jobs.size());
  tokens_ += tokens;
  for (Job& job : jobs) {
    arrivals_.push_back({std::move(job), now_s()});
  }
  news_.notify_one();
  return Verdict::accepted;
}

void Dispatcher::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  news_.notify_one();
}

bool Dispatcher::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

int Dispatcher::arrivals() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(arrivals_.size());
}

// Hands the arrivals to the scheduler. False once closed.
bool Dispatcher::collect(bool may_sleep) {
  std::unique_lock lock(mutex_);
  if (may_sleep) {
    news_.wait(lock, [&] { return closed_ || !arrivals_.empty(); });
  }
  for (Arrival& arrival : std::exchange(arrivals_, {})) {
    scheduler_.add(std::move(arrival.job), arrival.at_s);
  }
  jobs_ = scheduler_.jobs();
  tokens_ = scheduler_.prompt_tokens();
  return !closed_;
}

void Dispatcher::run() {
  for (bool busy = true; collect(!busy);) {
    if (scheduler_.jobs() > 0) {
      scheduler_.advance();
      busy = true;
    } else {
      busy = scheduler_.recover_ahead() || scheduler_.save_a_page();
      if (!busy) {
        scheduler_.idle();
      }
    }
  }
  scheduler_.fail_all(closed_message);
  while (scheduler_.save_a_page()) {
  }
}

}  // namespace sluice
