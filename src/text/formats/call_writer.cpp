#include "text/formats/call_writer.h"

#include <algorithm>
#include <random>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "text/formats/json_types.h"

namespace sluice {
namespace {

// Strings and what is nested are JSON, which Python reads too.
std::string write_python_arguments(const Json& arguments) {
  std::string text;
  for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", key, python_spelling(value));
  }
  return "(" + text + ")";
}

}  // namespace

std::string CallWriter::write(const Json& calls) {
  std::string text = stand_in(format_.section_open) + (format_.is_list ? "[" : "");
  for (size_t i = 0; i < calls.size(); ++i) {
    text += i > 0 ? stand_in(format_.separator) : "";
    text += stand_in(format_.call_open);
    text += write_call(calls[i]);
    text += stand_in(format_.call_close);
  }
  return text + (format_.is_list ? "]" : "") + stand_in(format_.section_close);
}

std::string CallWriter::instruction(const Json& tools) {
  std::string text = "# Tools\n\nYou can call these functions to help with the user's request:\n<tools>\n";
  for (const Json& tool : tools) {
    text += format_json(tool) + "\n";
  }
  const Json example = {{"id", format_.id == CallFormat::Id::counted ? "0" : "call00000"},
                        {"function", {{"name", "function_name"}, {"arguments", R"({"parameter_name": "value"})"}}}};
  return text + "</tools>\n\nTo call a function, write its name and arguments in exactly this form:\n" +
         write(Json::array({example}));
}

Prompt CallWriter::restore_markers(Prompt prompt) const {
  if (secret_.empty()) {
    return prompt;
  }
  Prompt restored;
  const std::string_view text = prompt.text;
  size_t done = 0;
  for (const TextRange range : prompt.literal) {
    restored.text += text.substr(done, range.begin - done);
    done = range.end;
    std::string_view rest = text.substr(range.begin, range.end - range.begin);
    for (size_t at = rest.find(secret_); at < rest.size() && at + secret_.size() < rest.size();
         at = rest.find(secret_)) {
      restored.append_literal(rest.substr(0, at));
      restored.text += markers_.at(rest[at + secret_.size()] - 'a');
      rest.remove_prefix(at + secret_.size() + 1);
    }
    restored.append_literal(rest);
  }
  restored.text += text.substr(done);
  return restored;
}

std::string CallWriter::stand_in(std::string_view marker) {
  if (marker.empty()) {
    return {};
  }
  if (secret_.empty()) {
    std::random_device random;
    secret_ = fmt::format("X{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  }
  const size_t index = std::ranges::find(markers_, marker) - markers_.begin();
  if (index == markers_.size()) {
    markers_.push_back(marker);
  }
  return secret_ + static_cast<char>('a' + index);
}

std::string CallWriter::write_call(const Json& call) {
  const std::string name = call["function"]["name"];
  const std::string arguments = call["function"]["arguments"];
  if (format_.is_enveloped()) {
    return fmt::format("{}{}{}{}}}", CallFormat::before_name, name, format_.after_name(), arguments);
  }
  const std::string id = call["id"];
  std::string text = name + stand_in(format_.name_close);
  text += format_.writes_id ? id.substr(id.rfind(':') + 1) : "";
  text += stand_in(format_.arguments_open);
  if (!format_.has_parameters() && !format_.has_literals()) {
    return text + arguments;
  }
  const Json object = parse_json(arguments, "arguments");
  return text + (format_.has_parameters()                          ? write_parameters(object)
                 : format_.notation == CallFormat::Notation::gemma ? write_gemma_value(object)
                                                                   : write_python_arguments(object));
}

std::string CallWriter::write_gemma_value(const Json& value) {
  if (value.is_string()) {
    return fmt::format("{0}{1}{0}", stand_in(CallFormat::gemma_quote), value.get_ref<const std::string&>());
  }
  if (!value.is_structured()) {
    return format_json(value);
  }
  std::vector<std::string> items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    items.push_back((value.is_object() ? item.key() + ":" : "") + write_gemma_value(*item));
  }
  if (value.is_object()) {
    std::ranges::stable_sort(items, {},
                             [](std::string_view item) { return lower_case(item.substr(0, item.find(':'))); });
  }
  const std::string joined = fmt::format("{}", fmt::join(items, ","));
  return value.is_object() ? "{" + joined + "}" : "[" + joined + "]";
}

std::string CallWriter::write_parameters(const Json& arguments) {
  const CallFormat::Parameter& markers = format_.parameter;
  std::string text;
  for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
    text += stand_in(markers.open) + key;
    text += stand_in(value.is_string() || markers.json_key_close.empty() ? markers.key_close : markers.json_key_close);
    text +=
        fmt::format("{0}{1}{0}", markers.padding, value.is_string() ? value.get<std::string>() : format_json(value));
    text += stand_in(markers.close);
  }
  return text;
}

}  // namespace sluice
