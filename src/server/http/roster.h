// Counts connections against their limit, and makes the idle ones give way.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

namespace sluice::server {

class Roster {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // A new connection has this long to send its request before it counts as idle.
  static constexpr std::chrono::seconds grace{1};

  // A connection's place among the others. It may be refused one, or lose it while it is idle.
  class Seat {
   public:
    // `dismiss` is called, on another thread, if the place is lost.
    Seat(Roster& roster, Time now, std::function<void()> dismiss);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    bool is_held() const;
    // Both are false where the place is not held.
    bool begin_request();
    bool end_request(Time now);

   private:
    friend Roster;

    Roster& roster_;
    std::function<void()> dismiss_;
    std::optional<Time> idle_since_;  // none during a request
    bool is_held_ = false;
  };

  explicit Roster(int limit) : limit_(limit) {}

  // Dismisses the connection that has been idle longest, if any is.
  void make_way(Time now);
  // Dismisses all that have no request under way, and the others as theirs end.
  void close();

 private:
  void dismiss_one(Time now);

  size_t limit_;
  mutable std::mutex mutex_;
  std::list<Seat*> held_;
  bool is_closed_ = false;
};

}  // namespace sluice::server
