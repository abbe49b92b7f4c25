// Carries one request's events from the scheduler's thread to its connection's, and a hang-up the other way.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "server/reply.h"

namespace sluice::server {

class Mailbox {
 public:
  struct Delivery {
    std::vector<Event> events;
    std::optional<std::string> failure;  // of any of the request's jobs
  };

  // Empties `events`.
  void post(std::vector<Event>& events);
  void fail(const std::string& failure);
  // Waits until there is something, or the request is cancelled, or `until_s` has come. Quick tokens come a few at a
  // time, since each wake of this thread and of its client takes a core from the model.
  Delivery collect(double until_s);

  void cancel();
  bool is_cancelled() const { return cancelled_; }

 private:
  std::mutex mutex_;
  std::condition_variable news_;
  Delivery delivery_;
  bool has_ending_ = false;
  double rests_until_s_ = 0;
  bool is_resting_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace sluice::server
