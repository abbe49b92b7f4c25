// A client's TCP connection, on which no wait is endless.
#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <span>
#include <string_view>

#include "server/http/descriptor.h"

namespace sluice::server {

using Clock = std::chrono::steady_clock;

class Socket {
 public:
  // Once `draining` is raised, all further waits together take no longer than this.
  static constexpr std::chrono::seconds drain_patience{2};

  // `descriptor` does not block.
  Socket(Descriptor descriptor, const Flag& draining);

  int number() const { return descriptor_.number(); }

  // The bytes read: 0 at the stream's end, and none at the deadline.
  std::optional<size_t> receive(std::span<char> out, Clock::time_point deadline);
  // In one system call, where the client keeps up. False if it has gone, or takes nothing for `patience`.
  bool send(std::array<std::string_view, 3> parts, Clock::duration patience);

  // Ends our side and discards what still comes. To close with bytes unread would reset the connection, and a client
  // that sends all before it reads would never see the reply.
  void linger(Clock::time_point deadline);
  // From any thread: `receive` reports the stream's end in place of waiting.
  void interrupt();

 private:
  bool wait_for(short event, Clock::time_point deadline);

  Descriptor descriptor_;
  const Flag& draining_;
  std::optional<Clock::duration> patience_left_;  // once draining
};

}  // namespace sluice::server
