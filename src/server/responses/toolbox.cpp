#include "server/responses/toolbox.h"

#include <set>
#include <utility>

#include "server/openai/chat_fields.h"
#include "server/transcript.h"

namespace sluice::server {
namespace {

Json custom_parameters(const Field& format) {
  std::string description = "The tool's whole input, as free-form text.";
  if (const std::optional<std::string> grammar = format["definition"].text()) {
    description += fmt::format(" It follows this {} grammar:\n{}", format["syntax"].required_text(), *grammar);
  }
  return {{"type", "object"},
          {"properties", {{custom_input_parameter, {{"type", "string"}, {"description", description}}}}},
          {"required", Json::array({custom_input_parameter})}};
}

void keep_allowed(const Field& allowed, Chat& chat) {
  std::set<std::string> names;
  for (const Field& tool : allowed.items()) {
    if (tool["name"]) {
      names.insert(ToolName::of(tool).function_name());
    }
  }
  std::erase_if(chat.tools.get_ref<Json::array_t&>(),
                [&](const Json& tool) { return !names.contains(tool["function"]["name"].get<std::string>()); });
}

void read_tool_choice(const Field& choice, Chat& chat) {
  if (!choice || choice.is_text()) {
    chat.tool_choice = read_tool_mode(choice);
    return;
  }
  const std::string type = choice["type"].required_text();
  if (type == "allowed_tools") {
    chat.tool_choice = read_tool_mode(choice["mode"]);
    keep_allowed(choice["tools"].required(), chat);
  } else if (type == "function" || type == "custom") {
    chat.tool_choice = ToolChoice::named;
    chat.tool_name = ToolName::of(choice).function_name();
  } else {
    choice.refuse("names a built-in tool, and Sluice has none. Define it as a function, and run it.");
  }
}

}  // namespace

ToolName ToolName::of(const Field& reference) {
  return {.name = reference["name"].required_text(), .space = reference["namespace"].text().value_or("")};
}

std::string ToolName::function_name() const {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

Toolbox::Toolbox(const Field& body, Chat& chat) {
  const std::vector<Field> offered = body["tools"].items();
  for (const Field& tool : offered) {
    if (tool["type"].required_text() != "namespace") {
      add(tool, "", "", chat);
      continue;
    }
    // Said once, with the first member: it may be a whole manual.
    std::string preface = tool["description"].text().value_or("");
    const std::string space = tool["name"].required_text();
    if (space.size() > namespace_limit_bytes) {
      tool["name"].refuse(fmt::format("has {} bytes, and may have {} at most.", space.size(), namespace_limit_bytes));
    }
    for (const Field& member : tool["tools"].items()) {
      add(member, space, std::exchange(preface, ""), chat);
    }
  }
  // Codex offers a web search with every request, and works well without it. But where there is no other tool, the
  // request is for that one, and the model would make up its results.
  if (!offered.empty() && tools_.empty()) {
    offered.front().refuse("is a built-in tool, and Sluice has none. Define it as a function, and run it.");
  }
  read_tool_choice(body["tool_choice"], chat);
}

void Toolbox::add(const Field& tool, const std::string& space, std::string description, Chat& chat) {
  const std::string type = tool["type"].required_text();
  if (type != "function" && type != "custom") {
    return;
  }
  const ToolName known{.name = tool["name"].required_text(), .space = space, .is_custom = type == "custom"};
  if (!tools_.emplace(known.function_name(), known).second) {
    tool["name"].refuse("is the name of an earlier tool. Give each its own.");
  }
  append_paragraph(description, tool["description"].text().value_or(""));
  Json parameters = known.is_custom ? custom_parameters(tool["format"]) : tool["parameters"].object();
  chat.tools.push_back(function_tool(known.function_name(), description, std::move(parameters),
                                     known.is_custom || tool["strict"].flag().value_or(false)));
}

ToolName Toolbox::find(const std::string& function_name) const {
  const auto found = tools_.find(function_name);
  return found != tools_.end() ? found->second : ToolName{.name = function_name};
}

}  // namespace sluice::server
