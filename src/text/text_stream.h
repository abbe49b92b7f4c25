// Turns the bytes of generated tokens into text that is safe to send: whole characters, and no stop string.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

class TextStream {
 public:
  // Stop strings that are empty or not valid UTF-8 are ignored.
  explicit TextStream(std::vector<std::string> stop_strings = {});

  // What may be sent now: always valid UTF-8, with U+FFFD for invalid bytes. An unfinished character and a possible
  // start of a stop string are held back. The text ends where the first stop string to be completed begins.
  std::string push(std::string_view bytes);
  bool stopped() const { return !stop_string_.empty(); }
  // The one that ended the text; empty while none has.
  const std::string& stop_string() const { return stop_string_; }
  // What was held back, now that no more will come.
  std::string finish();

 private:
  // Follows one stop string through the text, by Knuth, Morris and Pratt's method.
  class StopMatcher {
   public:
    explicit StopMatcher(std::string stop);
    void advance(char byte);
    void restart() { matched_bytes_ = 0; }
    // How many of the text's last bytes are the start of the stop string.
    size_t matched_bytes() const { return matched_bytes_; }
    bool complete() const { return matched_bytes_ == stop_.size(); }

   private:
    std::string stop_;
    std::vector<size_t> fallbacks_;  // [i]: the longest proper prefix of the first i bytes that also ends them
    size_t matched_bytes_ = 0;
  };

  std::string release(std::string_view text);

  std::vector<StopMatcher> matchers_;
  std::string unfinished_;  // the first bytes of a character
  std::string held_;        // whole characters that may start a stop string
  std::string stop_string_;
};

}  // namespace sluice
