#include "text/text_stream.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer/utf8.h"

namespace sluice {
namespace {

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

}  // namespace

TextStream::StopMatcher::StopMatcher(std::string stop) : stop_(std::move(stop)), fallbacks_(stop_.size() + 1) {
  for (size_t i = 1; i < stop_.size(); ++i) {
    advance(stop_[i]);
    fallbacks_[i + 1] = matched_bytes_;
  }
  restart();
}

void TextStream::StopMatcher::advance(char byte) {
  while (matched_bytes_ > 0 && stop_[matched_bytes_] != byte) {
    matched_bytes_ = fallbacks_[matched_bytes_];
  }
  if (stop_[matched_bytes_] == byte) {
    ++matched_bytes_;
  }
}

TextStream::TextStream(std::vector<std::string> stop_strings) {
  for (std::string& stop : stop_strings) {
    // One that is not valid UTF-8 cannot occur as characters, and matching it as bytes would cut a character in two.
    if (!stop.empty() && utf8::valid_prefix_bytes(stop) == stop.size()) {
      matchers_.emplace_back(std::move(stop));
    }
  }
}

std::string TextStream::push(std::string_view bytes) {
  unfinished_ += bytes;
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const utf8::Sequence next = utf8::first_sequence(rest);
    if (next.form == utf8::Form::unfinished) {
      break;
    }
    text += next.form == utf8::Form::valid ? rest.substr(0, next.bytes) : replacement_character;
    rest.remove_prefix(next.bytes);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return release(text);
}

std::string TextStream::finish() {
  const std::string text = release(std::exchange(unfinished_, {}).empty() ? "" : replacement_character);
  for (StopMatcher& matcher : matchers_) {
    matcher.restart();
  }
  return text + std::exchange(held_, {});
}

// Adds valid `text` to what is held, and gives up all that can no longer be part of a stop string.
std::string TextStream::release(std::string_view text) {
  if (stopped() || text.empty()) {
    return {};
  }
  size_t withheld_bytes = 0;
  for (const char byte : text) {
    held_ += byte;
    withheld_bytes = 0;
    size_t stop_bytes = 0;
    for (StopMatcher& matcher : matchers_) {
      matcher.advance(byte);
      withheld_bytes = std::max(withheld_bytes, matcher.matched_bytes());
      stop_bytes = std::max(stop_bytes, matcher.complete() ? matcher.matched_bytes() : 0);
    }
    if (stop_bytes > 0) {
      stop_string_ = held_.substr(held_.size() - stop_bytes);
      held_.resize(held_.size() - stop_bytes);
      return std::exchange(held_, {});
    }
  }
  std::string ready = held_.substr(0, held_.size() - withheld_bytes);
  held_.erase(0, ready.size());
  return ready;
}

}  // namespace sluice
