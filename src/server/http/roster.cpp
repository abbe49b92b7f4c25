#include "server/http/roster.h"

#include <algorithm>

namespace sluice::server {

Roster::Seat::Seat(Roster& roster, Time now, std::function<void()> dismiss)
    : roster_(roster), dismiss_(std::move(dismiss)), idle_since_(now + grace) {
  const std::scoped_lock lock(roster.mutex_);
  if (roster.held_.size() == roster.limit_) {
    roster.dismiss_one(now);
  }
  is_held_ = roster.held_.size() < roster.limit_ && !roster.is_closed_;
  if (is_held_) {
    roster.held_.push_back(this);
  }
}

Roster::Seat::~Seat() {
  const std::scoped_lock lock(roster_.mutex_);
  roster_.held_.remove(this);
}

bool Roster::Seat::is_held() const {
  const std::scoped_lock lock(roster_.mutex_);
  return is_held_;
}

bool Roster::Seat::begin_request() {
  const std::scoped_lock lock(roster_.mutex_);
  idle_since_.reset();
  return is_held_;
}

bool Roster::Seat::end_request(Time now) {
  const std::scoped_lock lock(roster_.mutex_);
  idle_since_ = now;
  return is_held_ && !roster_.is_closed_;
}

void Roster::make_way(Time now) {
  const std::scoped_lock lock(mutex_);
  dismiss_one(now);
}

void Roster::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  for (size_t left = held_.size(); left > 0; --left) {
    dismiss_one(Time::max() - grace);
  }
}

void Roster::dismiss_one(Time now) {
  const auto idle_since = [](const Seat* seat) { return seat->idle_since_.value_or(Time::max()); };
  const auto longest = std::ranges::min_element(held_, {}, idle_since);
  if (longest != held_.end() && idle_since(*longest) <= now) {
    (*longest)->is_held_ = false;
    (*longest)->dismiss_();
    held_.erase(longest);
  }
}

}  // namespace sluice::server
