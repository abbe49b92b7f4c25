#include "text/jinja/to_json.h"

#include <cmath>

#include "text/jinja/comparison.h"
#include "text/jinja/iteration.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

struct Style {
  bool ascii = false;
  bool sort_keys = false;
  std::optional<String> indent;
  String after_item;
  String after_key;
};

std::string escape(char32_t character, bool ascii) {
  const auto code = static_cast<uint32_t>(character);
  if (code >= ' ' && code != '"' && code != '\\' && (!ascii || code <= '~')) {
    return {};
  }
  if (const size_t at = std::u32string_view(U"\"\\\n\r\t\b\f").find(character); at != std::u32string_view::npos) {
    return {'\\', "\"\\nrtbf"[at]};
  }
  if (code > 0xFFFF) {
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
  }
  return fmt::format("\\u{:04x}", code);
}

class Writer {
 public:
  Writer(StringBuilder& out, const Style& style) : out_(out), style_(style) {}

  void write(const Value& value, int level) {
    const Descent descent(out_.budget());
    if (const String* text = value.string()) {
      out_.append("\"");
      append_escaped(out_, *text, [&](char32_t character) { return escape(character, style_.ascii); });
      out_.append("\"");
    } else if (const Dict* dict = value.dict()) {
      write_dict(*dict, level);
    } else if (const List* list = value.list(); list != nullptr && list->kind() <= List::Kind::tuple) {
      write_row("[]", list->size(), level, [&](size_t index) { write((*list)[index], level + 1); });
    } else {
      write_scalar(value);
    }
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is<None>() || value.is<bool>()) {
      out_.append(value.is<None>() ? "null" : value.truthy() ? "true" : "false");
    } else if (!value.number()) {
      value.require_defined();
      fail<Fault>("a value of type {} cannot be written as JSON", value.type_name());
    } else if (const double number = *value.number(); !std::isfinite(number)) {
      out_.append(std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
    } else {
      append_repr(out_, value);
    }
  }

  void write_dict(const Dict& dict, int level) {
    const std::vector<size_t> order =
        style_.sort_keys ? sorted_order(out_.budget(), dict.view(List::Kind::keys), false) : std::vector<size_t>();
    write_row("{}", dict.size(), level, [&](size_t index) {
      const auto& [key, value] = dict.begin()[static_cast<ptrdiff_t>(style_.sort_keys ? order[index] : index)];
      if (key.is<String>()) {
        write(key, level);
      } else {
        out_.append("\"");
        write_scalar(key);
        out_.append("\"");
      }
      out_.append(style_.after_key);
      write(value, level + 1);
    });
  }

  void write_row(std::string_view brackets, size_t count, int level, FunctionRef<void(size_t)> write_item) {
    out_.append(brackets.substr(0, 1));
    for (size_t index = 0; index < count; ++index) {
      out_.append(index > 0 ? style_.after_item : String());
      start_line(level + 1);
      write_item(index);
    }
    if (count > 0) {
      start_line(level);
    }
    out_.append(brackets.substr(1));
  }

  void start_line(int level) {
    if (style_.indent) {
      out_.append("\n");
      out_.append(repeat(out_.budget(), *style_.indent, level));
    }
  }

  StringBuilder& out_;
  const Style& style_;
};

}  // namespace

Value to_json(Budget& budget, const Value& value, const Arguments& arguments) {
  const auto [ascii, indent, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  Style style{.ascii = ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (!indent.is<None>()) {
    style.indent = indent.is<String>() ? *indent.string() : repeat(budget, String(" "), indent.require_integer());
  }
  if (separators.is<None>()) {
    style.after_item = String(style.indent ? "," : ", ");
    style.after_key = String(": ");
  } else if (const List pair = collect(budget, separators); pair.size() == 2) {
    style.after_item = pair[0].require_string();
    style.after_key = pair[1].require_string();
  } else {
    fail<Fault>("tojson takes two separators, not {}", pair.size());
  }
  StringBuilder out(budget);
  Writer(out, style).write(value, 0);
  return out.finish();
}

}  // namespace sluice::jinja
