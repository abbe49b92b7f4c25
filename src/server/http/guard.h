// Decides who may call: by the name they use for the server, the page they call from, and their key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http/listener.h"
#include "server/http/request_head.h"

namespace sluice::server {

// Each check fails with an ApiError that names the flag which would let the request in.
class Guard {
 public:
  // Fails with UsageError for a key, a host or an origin that no request could match.
  explicit Guard(const ListenerOptions& options);

  // A page can point its own name at this machine, and is then of the server's origin; but it cannot hide that name.
  void check_host(const RequestHead& head) const;
  void check_origin(const RequestHead& head) const;
  // Takes a time that depends on the key offered alone.
  void check_key(const RequestHead& head) const;

  // What lets an allowed page read the reply. None of it is the request's own text.
  Headers cors_headers(const RequestHead& head) const;

 private:
  // The entry of `origins_` that lets this one in.
  std::optional<std::string> allowance(std::string_view origin) const;
  bool is_key(std::string_view offered) const;

  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  size_t key_bytes_ = 0;    // 0 for none
  std::string padded_key_;  // as long as any header
};

// A browser's question whether it may send a request. It never carries the key.
bool is_preflight(const RequestHead& head);

}  // namespace sluice::server
