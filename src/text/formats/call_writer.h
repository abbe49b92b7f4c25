// Writes tool calls as a model would have, for templates that do not.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/chat_rendering.h"
#include "text/formats/format.h"

namespace sluice {

// What it writes goes through the template as a message's content, where no control token is read. So each marker
// travels as a stand-in that a request cannot guess, and is put back afterwards.
class CallWriter {
 public:
  explicit CallWriter(const CallFormat& format) : format_(format) {}

  // `calls` is a message's `tool_calls`, each with an id, and with its arguments as the text of a JSON object.
  std::string write(const Json& calls);
  // Tells a model what `tools` it has and how to call them.
  std::string instruction(const Json& tools);

  Prompt restore_markers(Prompt prompt) const;

 private:
  std::string stand_in(std::string_view marker);
  std::string write_call(const Json& call);
  std::string write_parameters(const Json& arguments);
  std::string write_gemma_value(const Json& value);

  const CallFormat& format_;
  std::string secret_;                     // a stand-in is this, and then a letter for its marker
  std::vector<std::string_view> markers_;  // [letter]
};

}  // namespace sluice
