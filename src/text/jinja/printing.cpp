#include "text/jinja/printing.h"

#include "text/jinja/numbers.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

std::string escape_in_repr(char32_t character, char quote) {
  const auto code = static_cast<uint32_t>(character);
  if (character == '\\' || character == static_cast<char32_t>(quote)) {
    return {'\\', static_cast<char>(character)};
  }
  if (const size_t at = std::u32string_view(U"\n\r\t").find(character); at != std::u32string_view::npos) {
    return {'\\', "nrt"[at]};
  }
  if (is_printable(character)) {
    return {};
  }
  if (code <= 0xFF) {
    return fmt::format("\\x{:02x}", code);
  }
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

void append_quoted(StringBuilder& out, const String& text) {
  const auto has = [&](char letter) { return text.view().find(letter) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(text.markup() ? "Markup(" : "");
  out.append(quote);
  append_escaped(out, text, [&](char32_t character) { return escape_in_repr(character, quote[0]); });
  out.append(quote);
  out.append(text.markup() ? ")" : "");
}

void append_list(StringBuilder& out, const Value& value) {
  const List& list = *value.list();
  const bool tuple = list.kind() == List::Kind::tuple;
  const bool named = !tuple && list.kind() != List::Kind::list;
  out.append(named ? fmt::format("{}([", value.type_name()) : tuple ? "(" : "[");
  std::string_view separator;
  for (const Value& item : list) {
    out.append(std::exchange(separator, ", "));
    append_repr(out, item);
  }
  out.append(named ? "])" : !tuple ? "]" : list.size() == 1 ? ",)" : ")");
}

std::string scalar_repr(const Value& value) {
  if (value.is<bool>()) {
    return value.truthy() ? "True" : "False";
  }
  if (value.number()) {
    return value.is<double>() ? float_repr(*value.number()) : fmt::format("{}", *value.integer());
  }
  return value.is<None>() ? "None" : "Undefined";
}

}  // namespace

void append_str(StringBuilder& out, const Value& value) {
  if (const String* text = value.string()) {
    out.append(*text);
  } else if (!value.is<Undefined>()) {
    append_repr(out, value);
  }
}

void append_repr(StringBuilder& out, const Value& value) {
  const Descent descent(out.budget());
  if (const String* text = value.string()) {
    append_quoted(out, *text);
  } else if (value.list() != nullptr) {
    append_list(out, value);
  } else if (const Dict* dict = value.dict()) {
    append_repr(out, *dict);
  } else if (Object* object = value.object()) {
    object->print(out);
  } else {
    out.append(scalar_repr(value));
  }
}

void append_repr(StringBuilder& out, const Dict& dict) {
  out.append("{");
  std::string_view separator;
  for (const auto& [key, value] : dict) {
    out.append(std::exchange(separator, ", "));
    append_repr(out, key);
    out.append(": ");
    append_repr(out, value);
  }
  out.append("}");
}

String to_str(Budget& budget, const Value& value) {
  if (value.is<String>()) {
    return *value.string();
  }
  return value.is<Undefined>() ? String() : to_repr(budget, value);
}

String to_repr(Budget& budget, const Value& value) {
  StringBuilder out(budget);
  append_repr(out, value);
  return out.finish();
}

}  // namespace sluice::jinja
