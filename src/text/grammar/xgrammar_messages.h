// What xgrammar has to say. It warns of what it skips on std::cerr, which would put a request's text in the log.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// While one exists, it gets all that its thread writes to std::cerr.
class CaughtWarnings {
 public:
  CaughtWarnings();
  CaughtWarnings(const CaughtWarnings&) = delete;
  CaughtWarnings& operator=(const CaughtWarnings&) = delete;
  ~CaughtWarnings();

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// The start of a warning or an error, without its time and its place in xgrammar's source.
std::string gist_of(std::string_view message);

}  // namespace sluice
