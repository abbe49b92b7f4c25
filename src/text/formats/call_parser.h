// Reads one run of tool calls, from its opening marker to the first byte that is no part of it.
#pragma once

#include <optional>
#include <string>

#include "text/formats/answer_shape.h"
#include "text/formats/json_scanner.h"
#include "text/formats/literal_parser.h"
#include "text/formats/parameter_parser.h"
#include "text/formats/piece_writer.h"

namespace sluice {

// Text is held until a call's name is known. If none comes of it, it is written as content.
class CallParser {
 public:
  CallParser(const AnswerShape& shape, const CallFormat& format, Unread& unread, PieceWriter& writer)
      : shape_(shape), format_(format), unread_(unread), writer_(writer) {}

  // True once the run is over.
  bool parse();
  // No more bytes will come. Arguments are closed only if the model ended the answer: a call that a limit cut short
  // must not look whole.
  void finish(bool by_model);

 private:
  enum class State { between, name, after_name, member, name_value, other_value, arguments_start, arguments, over };

  // Each is false where it needs more bytes.
  bool step();
  bool read_between();
  bool read_in_list();
  bool read_name();
  bool read_after_name();
  bool read_member();
  bool read_member_value();
  bool read_arguments_start();
  bool read_arguments();

  void hold(size_t bytes);
  void announce();
  void send_arguments();
  void end_call();
  void give_up();

  const AnswerShape& shape_;
  const CallFormat& format_;
  Unread& unread_;
  PieceWriter& writer_;

  State state_ = State::between;
  std::string held_;
  bool is_marked_ = false;  // a marker opened the run, so a tool that the request does not have is still a call
  bool has_called_ = false;
  bool is_in_list_ = false;  // of calls that have no marker of their own

  struct Call {
    std::string name;
    std::string value;      // of the envelope's member that is being read
    std::string arguments;  // not yet sent
    size_t bytes_after_name = 0;
    bool is_announced = false;
    bool has_arguments = false;
    bool arguments_are_quoted = false;
  } call_;
  JsonScanner scanner_;
  std::optional<ParameterParser> parameters_;
  std::optional<LiteralParser> literals_;
};

}  // namespace sluice
