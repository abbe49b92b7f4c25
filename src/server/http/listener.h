// Accepts HTTP connections, checks who is asking and how much, and hands each request to its route.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "server/http/exchange.h"

namespace sluice::server {

struct ListenerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 for any that is free
  std::optional<std::string> api_key;
  std::vector<std::string> allowed_origins;  // beside the server's own
  std::vector<std::string> allowed_hosts;    // names, beside localhost; addresses need no leave
  uint64_t body_limit_bytes = 8 * mib;
  int connection_limit = 256;
  int idle_limit_s = 120;
};

class Listener {
 public:
  // The most that connections, bodies and the work inside Exchange::with_json take together.
  static uint64_t memory_bytes(const ListenerOptions& options);

  // Binds at once, so that a port in use is reported before a model is loaded.
  explicit Listener(const ListenerOptions& options);
  ~Listener();

  // Such as "http://127.0.0.1:8080".
  std::string address() const;

  // Serves until `drain` has been called and every request under way has ended.
  void run(const Routes& routes);
  // From any thread: accepts no more connections or requests, and closes those that are idle.
  void drain();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::server
