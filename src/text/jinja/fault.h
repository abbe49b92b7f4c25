// The ways in which parsing or rendering a template fails.
#pragma once

#include "base/error.h"

namespace sluice::jinja {

// The message is a clause with no full stop, for the caller to set in a sentence that names the template.
class Fault : public Error {
 public:
  using Error::Error;

  int line = 0;
};

class LimitExceeded : public Fault {
 public:
  using Fault::Fault;
};

// The template called raise_exception; the message is its own.
class Raised : public Fault {
 public:
  using Fault::Fault;
};

template <class Kind = Fault, class... Args>
[[noreturn]] void fail_at(int line, fmt::format_string<Args...> message, Args&&... args) {
  Kind fault(fmt::format(message, std::forward<Args>(args)...));
  fault.line = line;
  throw std::move(fault);
}

}  // namespace sluice::jinja
