#include "server/transcript.h"

namespace sluice::server {

Json& Transcript::open_message(std::string_view role) {
  if (messages_.empty() || messages_.back()["role"] != role) {
    messages_.push_back({{"role", role}, {"content", ""}});
  }
  return messages_.back();
}

void Transcript::add_text(std::string_view role, std::string_view text) {
  append_paragraph(open_message(role)["content"].get_ref<std::string&>(), text);
}

void Transcript::add_reasoning(std::string_view text) {
  if (!text.empty()) {
    Json& reasoning = *open_message("assistant").emplace("reasoning_content", "").first;
    append_paragraph(reasoning.get_ref<std::string&>(), text);
  }
}

void Transcript::add_call(const std::string& id, const std::string& name, Json arguments) {
  called_tools_[id] = name;
  open_message("assistant")["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Transcript::add_result(const std::string& id, std::string_view text) {
  Json message = {{"role", "tool"}, {"tool_call_id", id}, {"content", text}};
  // An agent that shortens its history may have dropped the call.
  if (const auto called = called_tools_.find(id); called != called_tools_.end()) {
    message["name"] = called->second;
  }
  messages_.push_back(std::move(message));
}

void append_paragraph(std::string& text, std::string_view paragraph) {
  text += text.empty() || paragraph.empty() ? "" : "\n\n";
  text += paragraph;
}

Json function_tool(const std::string& name, const std::string& description, Json parameters, bool is_strict) {
  if (parameters.empty()) {
    parameters = {{"type", "object"}, {"properties", Json::object()}};
  }
  Json function = {{"name", name}, {"description", description}, {"parameters", std::move(parameters)}};
  if (is_strict) {
    function["strict"] = true;
  }
  return {{"type", "function"}, {"function", std::move(function)}};
}

}  // namespace sluice::server
