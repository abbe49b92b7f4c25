// One connection, from its first request to its end.
#pragma once

#include "server/http/guard.h"
#include "server/http/hangup_watch.h"
#include "server/http/listener.h"
#include "server/http/request_memory.h"
#include "server/http/roster.h"
#include "server/http/socket.h"

namespace sluice::server {

// What all connections of a listener have in common.
struct Site {
  explicit Site(const ListenerOptions& given)
      : options(given), guard(given), memory(given.body_limit_bytes), roster(given.connection_limit) {}

  const ListenerOptions options;
  const Guard guard;
  RequestMemory memory;
  Roster roster;
  Flag draining;
};

// Answers requests until the client leaves, idles, or loses its seat. One that has no seat is told so.
void converse(Socket& socket, Roster::Seat& seat, Site& site, const Routes& routes, HangupWatch& hangups);

}  // namespace sluice::server
