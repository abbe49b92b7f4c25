// Turns arguments that are written as XML-like parameters into a JSON object, as their bytes come.
#pragma once

#include <string>

#include "text/formats/answer_shape.h"
#include "text/formats/unread.h"

namespace sluice {

// A string is passed on as it comes. A value that may be of another type waits for its end.
class ParameterParser {
 public:
  // `types` is null for a tool that the request does not have.
  ParameterParser(const CallFormat& format, const ParameterTypes* types) : format_(format), types_(types) {}

  // Appends to `json`. True once the object is whole, with what follows the parameters left unread.
  bool parse(Unread& unread, std::string& json);
  // Closes what is open.
  void close(std::string& json);

 private:
  enum class State { between, key, padding, value, done };

  // Each is false where it needs more bytes.
  bool read_between(Unread& unread, std::string& json);
  bool read_key(Unread& unread, std::string& json);
  bool read_padding(Unread& unread);
  bool read_value(Unread& unread, std::string& json);

  Sighting find_value_end(const Unread& unread) const;
  void end_value(std::string& json);

  const CallFormat& format_;
  const ParameterTypes* types_;
  State state_ = State::between;
  bool is_first_ = true;
  JsonTypes value_types_ = json_type::any;
  std::string text_;  // of the key, or of a value that waits
};

}  // namespace sluice
