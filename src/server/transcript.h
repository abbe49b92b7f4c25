// Gathers the blocks or items of a conversation into the messages that chat templates read.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace sluice::server {

// What one role says in a row becomes one message, since many templates demand that roles alternate.
class Transcript {
 public:
  void add_text(std::string_view role, std::string_view text);
  void add_reasoning(std::string_view text);
  // `arguments` is an object, or the text of one.
  void add_call(const std::string& id, const std::string& name, Json arguments);
  void add_result(const std::string& id, std::string_view text);

  Json take_messages() { return std::move(messages_); }

 private:
  Json& open_message(std::string_view role);

  Json messages_ = Json::array();
  std::map<std::string, std::string> called_tools_;  // by the call's id
};

// Puts a blank line between the two, unless one is empty.
void append_paragraph(std::string& text, std::string_view paragraph);

// A tool in the form of Chat::tools.
Json function_tool(const std::string& name, const std::string& description, Json parameters, bool is_strict);

}  // namespace sluice::server
