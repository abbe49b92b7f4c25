// One HTTP request and its reply, as a route's handler sees them. A handler has its connection's thread to itself.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "base/json.h"

namespace sluice::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

class Exchange {
 public:
  virtual ~Exchange() = default;

  // Decoded, and without the query.
  virtual std::string_view path() const = 0;
  virtual std::optional<std::string> query(std::string_view name) const = 0;
  virtual std::optional<std::string_view> header(std::string_view name) const = 0;

  // Shows `use` the body as a JSON object, once, and frees it after. Parsing, rendering and tokenizing take many times
  // a body's size, so this waits for that much of the listener's memory: do that work inside, and nothing that waits.
  virtual void with_json(FunctionRef<void(const Json& body)> use) = 0;
  // The same wait, for other work that takes `bytes`, which are at most `work_limit_bytes`.
  virtual void with_memory(uint64_t bytes, FunctionRef<void()> work) = 0;
  virtual uint64_t work_limit_bytes() const = 0;

  // Either one of these two...
  virtual void reply(int status, std::string_view content_type, std::string_view body, const Headers& headers) = 0;
  void reply(const Json& body) { reply(200, "application/json", format_json(body), {}); }
  // ...or this, with status 200, and then any number of writes. The reply ends when the handler returns.
  virtual void begin_stream(std::string_view content_type) = 0;
  // False once the client has gone, or has read nothing for the idle time.
  virtual bool write(std::string_view bytes) = 0;

  // `hear` is called once, on another thread, as soon as the client hangs up. That may be while the handler is
  // returning, so it must share ownership of what it touches.
  virtual void on_hangup(std::function<void()> hear) = 0;
};

// What a handler throws before it has replied becomes the protocol's own error.
using Handler = std::function<void(Exchange&)>;

struct Route {
  enum class Access { guarded, open };  // an open route holds no data, and needs no key

  std::string method;
  std::string path;  // one that ends in * matches all that start so
  Handler handler;
  Access access = Access::guarded;
};

using Routes = std::vector<Route>;

}  // namespace sluice::server
