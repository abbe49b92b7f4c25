#include "text/chat_request.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "text/chat_template.h"

namespace sluice {
namespace {

// Null where the field is absent or null.
const Json* field(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && !found->is_null() ? &*found : nullptr;
}

void require(bool holds, std::string_view name, std::string_view shape) {
  if (!holds) {
    fail<ChatRequestError>("in a chat request, `{}` must be {}.", name, shape);
  }
}

bool is_list_of_objects(const Json& value) { return value.is_array() && std::ranges::all_of(value, &Json::is_object); }

// transformers drops null fields, and copies the reasoning to each name that templates read it by.
Json normalised(const Json& message) {
  const Json* role = field(message, "role");
  require(role != nullptr && role->is_string(), "role", "a string in every message, such as \"user\"");
  const Json* reasoning = nullptr;
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    reasoning = reasoning != nullptr ? reasoning : field(message, name);
  }
  Json result = Json::object();
  if (reasoning != nullptr) {
    result["thinking"] = *reasoning;
  }
  for (const auto& [key, value] : message.get_ref<const Json::object_t&>()) {
    if (!value.is_null()) {
      result[key] = value;
    }
  }
  if (reasoning != nullptr) {
    result["reasoning_content"] = *reasoning;
  }
  return result;
}

}  // namespace

void add_request_variables(const Json& request, Json& variables) {
  const Json* messages = field(request, "messages");
  require(messages != nullptr && is_list_of_objects(*messages) && !messages->empty(), "messages",
          R"(a list of at least one message, as in {"messages": [{"role": "user", "content": "Hello"}]})");
  variables.update({{"tools", nullptr}, {"documents", nullptr}, {"add_generation_prompt", true}});
  if (const Json* more = field(request, "chat_template_kwargs")) {
    require(more->is_object(), "chat_template_kwargs", "an object");
    variables.update(*more);
  }
  for (const char* name : {"tools", "documents"}) {
    if (const Json* given = field(request, name)) {
      require(is_list_of_objects(*given), name, "a list of objects");
      variables[name] = *given;
    }
  }
  if (const Json* given = field(request, "add_generation_prompt")) {
    require(given->is_boolean(), "add_generation_prompt", "true or false");
    variables["add_generation_prompt"] = *given;
  }
  Json& list = variables["messages"] = Json::array();
  for (const Json& message : *messages) {
    list.push_back(normalised(message));
  }
}

void refuse_media(const Json& message) {
  static constexpr std::string_view media[] = {"image",       "image_url", "input_image", "audio", "audio_url",
                                               "input_audio", "video",     "video_url",   "file",  "input_file"};
  const Json* content = field(message, "content");
  if (content == nullptr || !content->is_array()) {
    return;
  }
  for (const Json& part : *content) {
    const Json* type = field(part, "type");
    if (type != nullptr && type->is_string() && std::ranges::count(media, type->get<std::string>()) > 0) {
      fail<ChatRequestError>("a message has a part of type {}, but Sluice reads only text. Leave that part out.",
                             format_json(*type));
    }
  }
}

}  // namespace sluice
