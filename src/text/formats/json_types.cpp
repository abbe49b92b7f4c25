#include "text/formats/json_types.h"

#include <optional>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/formats/unread.h"

namespace sluice {
namespace {

// Of the schemas that are looked at for one parameter. References may form a circle.
constexpr int visit_limit = 256;

JsonTypes types_within(const Json& schema, const Json& root, int& visits_left) {
  if (!schema.is_object() || --visits_left < 0) {
    return json_type::any;
  }
  if (const JsonTypes named = schema.contains("type") ? types_named(schema["type"]) : 0) {
    return named | (schema.value("nullable", Json()) == true ? json_type::null : 0);
  }
  if (schema.contains("const")) {
    return type_of(schema["const"]);
  }
  if (const Json* target = schema.contains("$ref") ? find_reference(schema["$ref"], root) : nullptr) {
    return types_within(*target, root, visits_left);
  }
  JsonTypes types = 0;
  for (const std::string_view keyword : {"enum", "anyOf", "oneOf", "allOf"}) {
    const auto options = schema.find(keyword);
    for (size_t i = 0; options != schema.end() && options->is_array() && i < options->size(); ++i) {
      types |= keyword == "enum" ? type_of((*options)[i]) : types_within((*options)[i], root, visits_left);
    }
  }
  return types != 0 ? types : json_type::any;
}

// Some templates print values as Python does, and their models have learnt to.
std::optional<Json> parse_value(std::string_view text) {
  try {
    return parse_json(text == "True" ? "true" : text == "False" ? "false" : text == "None" ? "null" : text, "a value");
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

JsonTypes type_of(const Json& value) {
  if (value.is_number()) {
    return value.is_number_float() ? json_type::fraction : json_type::integer;
  }
  return types_named(value.type_name());
}

JsonTypes types_named(const Json& type) {
  static constexpr std::pair<std::string_view, JsonTypes> names[] = {
      {"string", json_type::string},   {"integer", json_type::integer},
      {"boolean", json_type::boolean}, {"number", json_type::integer | json_type::fraction},
      {"null", json_type::null},       {"array", json_type::array},
      {"object", json_type::object}};
  JsonTypes types = 0;
  for (const Json& given : type) {  // a string is a range of itself
    for (const auto& [name, bits] : names) {
      types |= given.is_string() && given.get_ref<const std::string&>() == name ? bits : 0;
    }
  }
  return types;
}

JsonTypes types_admitted(const Json& schema, const Json& root) {
  int visits_left = visit_limit;
  return types_within(schema, root, visits_left);
}

const Json* find_reference(const Json& reference, const Json& root) {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) {
    return nullptr;
  }
  try {
    return &root.at(Json::json_pointer(reference.get<std::string>().substr(1)));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

std::string typed_json(std::string_view text, JsonTypes types) {
  const std::optional<Json> value = parse_value(trimmed(text));
  const bool may_be_string = (types & json_type::string) != 0;
  const bool fits = value && (!may_be_string || (!value->is_string() && (type_of(*value) & types) != 0));
  // A number keeps its digits, of which a double may hold too few.
  const bool is_whole_number = fits && trimmed(text).find_first_not_of("-0123456789") == std::string_view::npos;
  return is_whole_number ? std::string(trimmed(text)) : format_json(fits ? *value : Json(text));
}

std::string python_spelling(const Json& value) {
  return value == true ? "True" : value == false ? "False" : value.is_null() ? "None" : format_json(value);
}

}  // namespace sluice
