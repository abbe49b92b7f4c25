#include "text/jinja/formatting.h"

#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/numbers.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

constexpr int precision_limit = 100;

// How one value is to be written, in the terms of str.format.
struct Layout {
  String fill;
  char align = 0;  // one of < > ^ =, or 0 for the type's own
  char sign = '-';
  bool alternate = false;
  char grouping = 0;
  Integer width = 0;
  std::optional<Integer> precision;
  char type = 0;
};

class Reader {
 public:
  Reader(Budget& budget, const String& text) : budget_(budget), text_(text) { budget.spend(text.size()); }

  bool done() const { return at_ == text_.size(); }

  // The next byte if it is one of `letters`, and otherwise 0.
  char take(std::string_view letters) {
    return !done() && among(text_.view()[at_], letters) ? text_.view()[at_++] : '\0';
  }

  String until(std::string_view stops) { return up_to(text_.view().find_first_of(stops, at_)); }
  String up_to(size_t end) {
    const size_t begin = std::exchange(at_, std::min(end, text_.size()));
    return text_.substring(budget_, begin, at_).as_markup(false);
  }
  std::optional<Integer> number() {
    return parse_integer(up_to(text_.view().find_first_not_of("0123456789", at_)).view(), 10);
  }

 private:
  Budget& budget_;
  const String& text_;
  size_t at_ = 0;
};

std::string integer_digits(Integer size, char type) {
  const std::string pattern = fmt::format("{{:{}}}", type == 0 ? 'd' : type);
  return fmt::format(fmt::runtime(pattern), size);
}

std::string float_digits(double size, const Layout& layout) {
  if (layout.type == 0 && !layout.precision) {
    return float_repr(size);
  }
  if (layout.precision.value_or(0) > precision_limit) {
    fail<LimitExceeded>("a precision passes the limit of {} digits", precision_limit);
  }
  const int precision = static_cast<int>(layout.precision.value_or(6));
  if (layout.type == '%') {
    return fmt::format("{:.{}f}%", size * 100, precision);
  }
  const std::string pattern =
      fmt::format("{{:{}.{}{}}}", layout.alternate ? "#" : "", precision, layout.type == 0 ? 'g' : layout.type);
  const std::string digits = fmt::format(fmt::runtime(pattern), size);
  return layout.type == 0 && digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

std::string grouped(std::string digits, char separator) {
  for (size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); separator != 0 && at > 3;) {
    at -= 3;
    digits.insert(at, 1, separator);
  }
  return digits;
}

String aligned(Budget& budget, const String& text, const Layout& layout, char usual) {
  const char align = layout.align != 0 ? layout.align : usual;
  const String fill = layout.fill.empty() ? String(" ") : layout.fill;
  const Integer size = count_characters(budget, text);
  const Integer with_left = align == '^' ? size + (layout.width - size) / 2 : align == '<' ? 0 : layout.width;
  return pad(budget, pad(budget, text, with_left, fill, Side::left), layout.width, fill, Side::right);
}

String write_number(Budget& budget, const Value& value, Layout layout) {
  const bool whole = layout.type == 0 ? !value.is<double>() : among(layout.type, "dxXob");
  if (!value.number() || (whole && value.is<double>()) || layout.type == 's') {
    value.require_defined();
    fail<Fault>("a value of type {} does not suit its format", value.type_name());
  }
  const bool negative = std::signbit(*value.number()) && !std::isnan(*value.number());
  std::string prefix = negative ? "-" : layout.sign == '-' ? "" : std::string(1, layout.sign);
  if (layout.alternate && among(layout.type, "xXob")) {
    prefix += {'0', layout.type};
  }
  const std::string digits = whole ? integer_digits(*with_sign(value, negative).integer(), layout.type)
                                   : float_digits(std::abs(*value.number()), layout);
  String body(budget, grouped(digits, layout.grouping));
  if (whole && layout.precision) {
    body = pad(budget, body, *layout.precision, String("0"), Side::left);
  }
  if (layout.align != '=') {
    return aligned(budget, String(prefix).followed_by(budget, body), layout, '>');
  }
  layout.width -= prefix.size();
  return String(prefix).followed_by(budget, aligned(budget, body, layout, '>'));
}

String write_text(Budget& budget, const String& text, const Layout& layout) {
  const auto most = static_cast<size_t>(std::min<Integer>(layout.precision.value_or(text.size()), text.size()));
  return aligned(budget, text.substring(budget, 0, byte_offset(budget, text, most)), layout, '<');
}

// What follows a % and its name.
Layout read_percent_layout(Reader& reader) {
  Layout layout{.align = '>'};
  bool zeros = false;
  while (const char flag = reader.take("-+ #0")) {
    layout.align = flag == '-' ? '<' : layout.align;
    layout.sign = flag == '+' || (flag == ' ' && layout.sign != '+') ? flag : layout.sign;
    layout.alternate = layout.alternate || flag == '#';
    zeros = zeros || flag == '0';
  }
  layout.width = reader.number().value_or(0);
  if (reader.take(".") != 0) {
    layout.precision = reader.number().value_or(0);
  }
  layout.type = reader.take("srdiuxXoeEfFgG");
  if (layout.type == 0) {
    fail<Fault>("a % format is incomplete, or of a kind that is not supported");
  }
  if (zeros && layout.align == '>' && !among(layout.type, "sr")) {
    layout.align = '=';
    layout.fill = String("0");
  }
  return layout;
}

String write_percent_field(Budget& budget, const Value& value, Layout layout, bool markup) {
  if (among(layout.type, "sr")) {
    const String text = layout.type == 's' ? to_str(budget, value) : to_repr(budget, value);
    return write_text(budget, markup ? escape_html(budget, text) : text, layout);
  }
  if (!among(layout.type, "diu")) {
    return write_number(budget, value, layout);
  }
  layout.type = 'd';
  return write_number(budget, value.is<double>() ? Value(truncated(*value.number())) : value, layout);
}

// What follows the colon in braces.
Layout read_brace_layout(Budget& budget, const String& text, bool numeric) {
  Reader reader(budget, text);
  Layout layout;
  if (const size_t second = next_character(text.view(), 0);
      second < text.size() && among(text.view()[second], "<>^=")) {
    layout.fill = reader.up_to(second);
  }
  layout.align = reader.take("<>^=");
  const char sign = reader.take("+- ");
  layout.sign = sign != 0 ? sign : '-';
  layout.alternate = reader.take("#") != 0;
  if (reader.take("0") != 0 && layout.fill.empty()) {
    layout.fill = String("0");
    layout.align = layout.align == 0 && numeric ? '=' : layout.align;
  }
  layout.width = reader.number().value_or(0);
  layout.grouping = reader.take(",_");
  if (reader.take(".") != 0) {
    layout.precision = reader.number();
  }
  layout.type = reader.take(numeric ? "dxXobeEfFgG%" : "s");
  if (!reader.done()) {
    fail<Fault>("the format '{:.80}' does not suit its value, or is not supported", text.view());
  }
  return layout;
}

// Reads a field such as 0.name[1]!r. `next_index` counts the fields that have no name.
Value read_brace_value(Budget& budget, Reader& reader, const Arguments& arguments, size_t& next_index) {
  const String name = reader.until(".[!:}");
  const std::optional<Integer> index = name.empty() ? Integer{next_index++} : parse_integer(name.view(), 10);
  const bool in_reach = index && *index >= 0 && *index < arguments.positional.size();
  const Value* first = in_reach ? &arguments.positional[static_cast<size_t>(*index)] : arguments.named.find(name);
  if (first == nullptr) {
    fail<Fault>("format has no argument for {{{:.80}}}", name.view());
  }
  Value value = *first;
  while (const char opener = reader.take(".[")) {
    const String key = reader.until(opener == '.' ? ".[!:}" : "]");
    reader.take("]");
    const std::optional<Integer> position = parse_integer(key.view(), 10);
    value =
        opener == '.' ? get_attribute(budget, value, key) : get_item(budget, value, position ? Value(*position) : key);
  }
  if (reader.take("!") != 0) {
    return reader.take("rs") == 'r' ? to_repr(budget, value) : to_str(budget, value);
  }
  return value;
}

String write_brace_field(Budget& budget, const Value& value, const String& layout) {
  if (layout.empty()) {
    return to_str(budget, value);
  }
  if (value.number()) {
    return write_number(budget, value, read_brace_layout(budget, layout, true));
  }
  return write_text(budget, value.require_string(), read_brace_layout(budget, layout, false));
}

}  // namespace

String format_with_percent(Budget& budget, const String& pattern, const Value& values) {
  const bool tuple = values.list() != nullptr && values.list()->kind() == List::Kind::tuple;
  const size_t count = tuple ? values.list()->size() : 1;
  size_t used = 0;
  StringBuilder out(budget);
  Reader reader(budget, pattern);
  for (out.append(reader.until("%")); reader.take("%") != 0; out.append(reader.until("%"))) {
    if (reader.take("%") != 0) {
      out.append("%", pattern.origin());
      continue;
    }
    const Value* value = nullptr;
    if (reader.take("(") != 0) {
      value = values.dict() != nullptr ? values.dict()->find(reader.until(")")) : nullptr;
      reader.take(")");
    } else if (used++ < count) {
      value = tuple ? &(*values.list())[used - 1] : &values;
    }
    if (value == nullptr) {
      fail<Fault>("a % format lacks a value");
    }
    out.append(write_percent_field(budget, *value, read_percent_layout(reader), pattern.markup()));
  }
  // Python lets anything with items go unused, since the pattern might have picked from it by name.
  const bool has_items = values.dict() != nullptr || values.is<Undefined>() || (values.list() != nullptr && !tuple);
  if (used < count && !has_items) {
    fail<Fault>("a % format has values left over");
  }
  return out.finish().as_markup(pattern.markup());
}

String format_with_braces(Budget& budget, const String& pattern, const Arguments& arguments) {
  StringBuilder out(budget);
  Reader reader(budget, pattern);
  size_t next_index = 0;
  for (out.append(reader.until("{}")); !reader.done(); out.append(reader.until("{}"))) {
    const std::string brace(1, reader.take("{}"));
    if (reader.take(brace) != 0) {
      out.append(brace, pattern.origin());
      continue;
    }
    const Value value = read_brace_value(budget, reader, arguments, next_index);
    const String field = write_brace_field(budget, value, reader.take(":") != 0 ? reader.until("}") : String());
    if (brace != "{" || reader.take("}") == 0) {
      fail<Fault>("the braces of a format do not match");
    }
    out.append(pattern.markup() ? escape_html(budget, field) : field);
  }
  return out.finish().as_markup(pattern.markup());
}

}  // namespace sluice::jinja
