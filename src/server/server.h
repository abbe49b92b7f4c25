// Puts a model, the scheduler and the routes together, and serves until it is told to stop.
#pragma once

#include <optional>

#include "engine/stepper.h"
#include "server/http/listener.h"
#include "server/service.h"

namespace sluice {
class Engine;
class PrefixStore;
}  // namespace sluice

namespace sluice::server {

struct Served {
  ModelCard card;
  Stepper& stepper;
  Engine* engine;  // the stepper again, where it is a real one
  const Tokenizer& tokenizer;
  const ChatCodec& codec;
  PrefixStore* store;  // may be none
};

struct ServerOptions {
  bool reuses_prefixes = true;
  int queue_limit = 256;     // answers that wait for their turn
  double keep_alive_s = 10;  // the longest silence towards a client
  double drain_limit_s = 30;
};

// Comes before any thread is started, so that all of them leave SIGINT and SIGTERM to `serve`.
void reserve_stop_signals();

// The first signal lets the requests under way end, for `drain_limit_s` at most; a second fails them at once. The
// prefix cache is saved either way.
void serve(const Served& served, Listener& listener, const ServerOptions& options);

}  // namespace sluice::server
