#include "text/chat_adaptation.h"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "base/function_ref.h"
#include "text/chat_rendering.h"
#include "text/chat_request.h"

namespace sluice {
namespace {

// The id has the nine characters that Mistral's templates demand.
constexpr std::string_view trial_conversation = R"({
  "tools": [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": {
    "type": "object", "properties": {"at": {"type": "string", "description": "What."}}, "required": ["at"]}}}],
  "messages": [
    {"role": "system", "content": "One."},
    {"role": "user", "content": "Two."},
    {"role": "assistant", "content": "", "tool_calls": [
      {"id": "call12345", "type": "function", "function": {"name": "look", "arguments": {"TrialKey": "TrialValue"}}}]},
    {"role": "tool", "tool_call_id": "call12345", "name": "look", "content": "Three."},
    {"role": "assistant", "content": "Four."},
    {"role": "user", "content": "Five."}]})";
constexpr std::string_view trial_arguments = R"({"TrialKey":  "TrialValue"})";

// Positions in that conversation.
enum TrialMessage { system_message, user_message, call_message, tool_message, assistant_message, last_message };

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

class Trials {
 public:
  Trials(const jinja::Template& compiled, const Json& variables) : compiled_(compiled), variables_(variables) {}

  bool shows_developer() {
    return remembered("developer", [&] {
      return has(
          render({system_message, user_message},
                 [](Json& messages) { messages[system_message] = {{"role", "developer"}, {"content", "TrialText"}}; }),
          "TrialText");
    });
  }

  // True where the string is written as it is, and the template has no syntax of its own to write an object in.
  bool takes_string_arguments() {
    return remembered("arguments", [&] {
      const std::string from_object = render({user_message, call_message, tool_message}, [](Json&) {});
      const bool own_syntax =
          has(from_object, "TrialKey") && !has(from_object, "\"TrialKey\":") && !has(from_object, "'TrialKey':");
      const auto as_string = [](Json& messages) { use_string_arguments(messages); };
      return !own_syntax && has(render({user_message, call_message, tool_message}, as_string), trial_arguments);
    });
  }

  bool takes_parts(const std::string& role) {
    const TrialMessage subject = role == "system" || role == "developer" ? system_message
                                 : role == "assistant"                   ? assistant_message
                                 : role == "tool"                        ? tool_message
                                                                         : user_message;
    return remembered(fmt::format("parts {} {}", static_cast<int>(subject), role == "developer"), [&] {
      const bool as_string = subject == tool_message && takes_string_arguments();
      const std::string text = render(conversation_around(subject), [&](Json& messages) {
        messages[subject]["role"] = subject == user_message ? "user" : role;
        messages[subject]["content"] =
            Json::parse(R"([{"type": "text", "text": "TrialOne"}, {"type": "text", "text": "TrialTwo"}])");
        if (as_string) {
          use_string_arguments(messages);
        }
      });
      return has(text, "TrialOne") && has(text, "TrialTwo") && !has(text, "': 'TrialOne") &&
             !has(text, "\": \"TrialOne");
    });
  }

 private:
  static void use_string_arguments(Json& messages) {
    messages[call_message]["tool_calls"][0]["function"]["arguments"] = trial_arguments;
  }

  static std::vector<TrialMessage> conversation_around(TrialMessage subject) {
    switch (subject) {
      case system_message:
        return {system_message, user_message};
      case tool_message:
        return {user_message, call_message, tool_message};
      case assistant_message:
        return {user_message, assistant_message, last_message};
      default:
        return {user_message};
    }
  }

  bool remembered(const std::string& question, FunctionRef<bool()> answer) {
    const auto known = answers_.find(question);
    return known != answers_.end() ? known->second : answers_.emplace(question, answer()).first->second;
  }

  // Empty where the template fails.
  std::string render(const std::vector<TrialMessage>& chosen, FunctionRef<void(Json&)> change) const {
    Json trial = Json::parse(trial_conversation);
    Json all = std::exchange(trial["messages"], Json::array());
    change(all);
    for (const TrialMessage index : chosen) {
      trial["messages"].push_back(all[index]);
    }
    for (const auto& [name, value] : variables_.get_ref<const Json::object_t&>()) {
      if (name != "messages" && (name != "tools" || value.is_null())) {
        trial[name] = value;
      }
    }
    try {
      return render_variables(compiled_, trial).text;
    } catch (const jinja::Fault&) {
      return {};
    }
  }

  const jinja::Template& compiled_;
  const Json& variables_;
  std::map<std::string, bool> answers_;
};

bool is_text_part(const Json& part) {
  return part.is_object() && part.contains("text") && part["text"].is_string() && part.value("type", Json()) == "text";
}

void adapt_content(Trials& trials, Json& message) {
  const auto content = message.find("content");
  if (content == message.end() || !content->is_array() || trials.takes_parts(message["role"])) {
    return;
  }
  refuse_media(message);
  // Any other list is data, such as a tool's result, for the template to write in its own way.
  if (!std::ranges::all_of(*content, is_text_part) || (content->empty() && message["role"] == "tool")) {
    return;
  }
  std::string text;
  std::string_view separator;
  for (const Json& part : *content) {
    text += std::exchange(separator, "\n");
    text += part["text"].get_ref<const std::string&>();
  }
  *content = std::move(text);
}

// Arguments that a model left malformed stay a string, for the template to show or refuse.
std::optional<Json> parse_arguments(const std::string& text) {
  try {
    Json parsed = parse_json(text.empty() ? "{}" : text, "arguments");
    return parsed.is_object() ? std::optional(std::move(parsed)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void adapt_tool_calls(Trials& trials, Json& message) {
  if (!message.contains("tool_calls")) {
    return;
  }
  for (Json& call : message["tool_calls"]) {
    Json& function = call.contains("function") ? call["function"] : call;
    const auto arguments = function.find("arguments");
    if (arguments != function.end() && arguments->is_string() && !trials.takes_string_arguments()) {
      *arguments = parse_arguments(*arguments).value_or(*arguments);
    }
  }
}

}  // namespace

void adapt_messages(const jinja::Template& compiled, std::string_view source, Json& variables) {
  Trials trials(compiled, variables);
  // A template that merely copies any role into the prompt belongs to a model that never saw this one.
  const bool names_developer = has(source, "'developer'") || has(source, "\"developer\"");
  for (Json& message : variables["messages"]) {
    if (message["role"] == "developer" && !(names_developer && trials.shows_developer())) {
      message["role"] = "system";
    }
    adapt_content(trials, message);
    adapt_tool_calls(trials, message);
  }
}

bool fill_missing_content(Json& variables) {
  bool filled = false;
  for (Json& message : variables["messages"]) {
    filled = message.emplace("content", "").second || filled;
  }
  return filled;
}

}  // namespace sluice
