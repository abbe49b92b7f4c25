// The tools of the Responses API, as the plain functions that are all a chat template knows.
#pragma once

#include <map>
#include <string>

#include <nlohmann/json.hpp>

#include "server/field.h"
#include "text/chat_codec.h"

namespace sluice::server {

inline constexpr size_t namespace_limit_bytes = 128;  // of its name, which each member repeats

// A custom tool takes free-form text. The model sees a function with this one parameter.
inline constexpr const char* custom_input_parameter = "input";

// A tool as the client knows it.
struct ToolName {
  std::string name;
  std::string space;  // its namespace, or empty
  bool is_custom = false;

  // Of a call, or of a choice, which has `name` and may have `namespace`.
  static ToolName of(const Field& reference);
  // What the model calls it.
  std::string function_name() const;
};

class Toolbox {
 public:
  // Reads `tools` and `tool_choice`, and gives `chat` its functions and its choice.
  Toolbox(const Field& body, Chat& chat);

  // A name that the model made up is taken for a plain function's.
  ToolName find(const std::string& function_name) const;

 private:
  void add(const Field& tool, const std::string& space, std::string description, Chat& chat);

  std::map<std::string, ToolName> tools_;  // by their function names
};

}  // namespace sluice::server
