// Passes a request's events to its client in its protocol's form, and never leaves the connection silent for long.
#pragma once

#include "server/http/exchange.h"
#include "server/mailbox.h"

namespace sluice::server {

// The most that one log-probability takes while a reply is built: its JSON value, and that value's text.
inline constexpr uint64_t logprob_bytes = 640;

struct RelayOptions {
  int prompts = 0;
  int answers = 0;  // to each
  int prompt_tokens = 0;
  bool streams = false;
  double keep_alive_s = 0;
};

// Until the first byte has gone out, a failure is thrown, and so gets its own status.
class Relay {
 public:
  Relay(Exchange& exchange, ReplyWriter& writer, const RelayOptions& options);

  bool is_complete() const { return open_answers_ == 0; }
  // When `pass` must next be called, even with no events.
  double due_s() const { return last_write_s_ + options_.keep_alive_s; }
  // False once the client has gone.
  bool pass(std::span<const Event> events);
  void fail(const ApiError& error);

 private:
  void record(const Event& event);
  std::string build(FunctionRef<std::string()> text);
  bool pass_whole();
  bool write(std::string_view bytes);

  Exchange& exchange_;
  ReplyWriter& writer_;
  RelayOptions options_;
  Reply reply_;
  std::vector<Progress> progress_;  // [prompts], of each one's first answer
  int open_answers_;
  uint64_t logprobs_ = 0;
  bool is_open_ = false;    // by the writer
  bool has_begun_ = false;  // on the wire
  double last_write_s_ = now_s();
};

}  // namespace sluice::server
