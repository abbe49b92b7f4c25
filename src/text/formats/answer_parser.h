// Sorts the bytes of an answer into reasoning, content and calls. The result does not depend on how they are cut.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/formats/call_parser.h"

namespace sluice {

class AnswerParser {
 public:
  // Both must outlive it.
  AnswerParser(const AnswerShape& shape, PieceWriter& writer);

  void add(std::string_view bytes);
  // `by_model`: a stop token came, not a limit.
  void finish(bool by_model);

  bool is_reasoning() const { return state_ == State::reasoning; }

 private:
  enum class State { start, reasoning, content };
  enum class Meaning { reasoning, calls, python_list, framing };

  struct Markers {
    std::vector<std::string_view> spellings;
    std::vector<Meaning> meanings;

    void add(std::string_view spelling, Meaning meaning);
  };

  // Each is false where it needs more bytes.
  bool step();
  bool read_start();
  bool read_reasoning();
  bool read_content();

  void follow(Meaning meaning, size_t end);

  const AnswerShape& shape_;
  PieceWriter& writer_;
  Markers at_start_;
  Markers in_content_;
  std::string call_in_reasoning_;  // the opening that ends reasoning too, if one does

  Unread unread_;
  State state_;
  bool may_reason_;
  std::optional<CallParser> calls_;
};

}  // namespace sluice
