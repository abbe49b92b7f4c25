// Reads a connection's requests, one after another. All that the server uses of Boost.Beast is behind this header.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/request_head.h"
#include "server/http/socket.h"

namespace sluice::server {

// A read fails with an ApiError where a request is malformed, too large, cut short or late. None may follow that.
class RequestReader {
 public:
  explicit RequestReader(Socket& socket);
  ~RequestReader();

  // False if the connection ends, or the deadline passes, before another request starts.
  bool await_request(Clock::time_point deadline);
  // Where it fails, `head` has as much as was understood.
  void read_head(RequestHead& head, Clock::time_point deadline);
  // Appends to `body`. False if there is more than fits in `most_bytes`; a further call goes on from there.
  bool read_body(std::string& body, uint64_t most_bytes, Clock::time_point deadline);

  // Whether the latest request has been read to its end.
  bool is_done() const;

 private:
  class Parser;

  bool parse(Clock::time_point deadline);
  std::optional<size_t> receive(Clock::time_point deadline);

  Socket& socket_;
  std::unique_ptr<Parser> parser_;
  std::string buffer_;  // of a fixed size
  std::string_view unread_;
  uint64_t parsed_bytes_ = 0;  // of the latest request
};

// Such as "Not Found".
std::string_view status_phrase(int status);

}  // namespace sluice::server
