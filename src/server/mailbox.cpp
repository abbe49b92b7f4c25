#include "server/mailbox.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sluice::server {

void Mailbox::post(std::vector<Event>& events) {
  if (events.empty()) {
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::move(events, std::back_inserter(delivery_.events));
  }
  events.clear();
  news_.notify_one();
}

void Mailbox::fail(const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  delivery_.failure = failure;
  news_.notify_one();
}

Mailbox::Delivery Mailbox::collect(double until_s) {
  std::unique_lock lock(mutex_);
  news_.wait_for(lock, std::chrono::duration<double>(until_s - now_s()),
                 [&] { return !delivery_.events.empty() || delivery_.failure || cancelled_; });
  return std::exchange(delivery_, {});
}

void Mailbox::cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  news_.notify_one();
}

}  // namespace sluice::server
