// A request's failure, and its form in each protocol.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace sluice::server {

enum class Fault {
  bad_request,       // 400
  prompt_too_long,   // 400, with the code that agents shorten their history on
  unauthorised,      // 401
  forbidden,         // 403
  not_found,         // 404
  wrong_method,      // 405
  timed_out,         // 408
  body_too_large,    // 413
  queue_full,        // 429
  header_too_large,  // 431
  internal,          // 500
  unavailable,       // 503: too many connections, or shutting down
};

enum class Protocol { openai, anthropic };

Protocol protocol_of(std::string_view path);

class ApiError : public Error {
 public:
  ApiError(Fault fault, const std::string& message, std::string field = {});
  // An ApiError stays as it is, a ChatRequestError or a UsageError is a bad request, and all else is internal.
  static ApiError from(const std::exception& error);

  Fault fault() const { return fault_; }
  int status() const;
  // The whole body, such as {"error": {...}}.
  Json to_json(Protocol protocol) const;

 private:
  Fault fault_;
  std::string field_;  // of the request, as "messages[2].content"; or empty
};

}  // namespace sluice::server
