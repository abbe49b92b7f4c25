// The methods of strings: each reads its arguments and calls on string_operations.h.
#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/iteration.h"
#include "text/jinja/methods.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

// The part of a string that the `start` and `end` arguments of a search choose.
struct Window {
  String text;
  Integer first = 0;  // in characters
};

// Empty where it would start after its end: not even an empty string is found there.
std::optional<Window> window(Budget& budget, const String& self, const Value& start, const Value& end) {
  if (start.is<None>() && end.is<None>()) {
    return Window{self};
  }
  const Integer size = count_characters(budget, self);
  const auto position = [&](const Value& given, Integer fallback) {
    const Integer index = given.is<None>() ? fallback : given.require_integer();
    return index < 0 ? std::max<Integer>(index + size, 0) : index;
  };
  const Integer first = position(start, 0);
  if (first > std::min(position(end, size), size)) {
    return std::nullopt;
  }
  return Window{*get_slice(budget, self, start, end, None{}).string(), first};
}

std::pair<Value, std::optional<Window>> bind_search(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [wanted, start, end] = arguments.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
  return {wanted, window(budget, self, start, end)};
}

size_t find_from(Budget& budget, Side side, const String& text, const String& wanted) {
  return side == Side::left ? find(budget, text.view(), wanted.view()) : find_last(budget, text.view(), wanted.view());
}

bool has_affix(Budget& budget, Side side, const String& text, const Value& affix) {
  const std::string_view wanted = affix.require_string().view();
  budget.spend_on_bytes(wanted.size());
  return side == Side::left ? text.view().starts_with(wanted) : text.view().ends_with(wanted);
}

template <Side From, bool MustFind>
Value find_method(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [wanted, part] = bind_search(budget, self, arguments);
  const String& needle = wanted.require_string();
  const size_t at = part ? find_from(budget, From, part->text, needle) : absent;
  if (at == absent && MustFind) {
    fail<Fault>("index does not find its substring");
  }
  return at == absent ? -1 : part->first + count_characters(budget, part->text.substring(budget, 0, at));
}

Value count(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [wanted, part] = bind_search(budget, self, arguments);
  const std::string_view needle = wanted.require_string().view();
  if (!part || needle.empty()) {
    return part ? count_characters(budget, part->text) + 1 : 0;
  }
  size_t found = 0;
  for (size_t at = 0; (at = find(budget, part->text.view(), needle, at)) != absent; at += needle.size()) {
    ++found;
  }
  return found;
}

template <Side End>
Value affix_test(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [wanted, part] = bind_search(budget, self, arguments);
  const auto matches = [&](const Value& affix) {
    return has_affix(budget, End, part ? part->text : self, affix) && part;
  };
  const List* choices = wanted.list();
  return choices != nullptr && choices->kind() == List::Kind::tuple ? std::ranges::any_of(*choices, matches)
                                                                    : matches(wanted);
}

template <Side End>
Value remove_affix(Budget& budget, const String& self, const Arguments& arguments) {
  const Value affix = arguments.only("affix");
  const size_t size = has_affix(budget, End, self, affix) ? affix.string()->size() : 0;
  return End == Side::left ? self.substring(budget, size, self.size()) : self.substring(budget, 0, self.size() - size);
}

template <Side End>
Value strip_method(Budget& budget, const String& self, const Arguments& arguments) {
  return strip(budget, self, arguments.bind({{"chars", None{}}})[0], End);
}

template <Side From>
Value split_method(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  return split(budget, self, separator, most.require_integer(), From);
}

template <Side From>
Value partition(Budget& budget, const String& self, const Arguments& arguments) {
  const String separator = arguments.only("sep").require_string();
  if (separator.empty()) {
    fail<Fault>("a separator is empty");
  }
  const size_t at = find_from(budget, From, self, separator);
  const size_t begin = at != absent ? at : From == Side::left ? self.size() : 0;
  const size_t end = at != absent ? at + separator.size() : begin;
  List parts(budget, List::Kind::tuple);
  parts.push(self.substring(budget, 0, begin));
  parts.push(self.substring(budget, begin, end));
  parts.push(self.substring(budget, end, self.size()));
  return parts;
}

Value splitlines(Budget& budget, const String& self, const Arguments& arguments) {
  return split_lines(budget, self, arguments.bind({{"keepends", false}})[0].require_integer() != 0);
}

// Markup escapes what is put into it.
String inserted(Budget& budget, const String& self, const Value& value) {
  return self.markup() ? escape_html(budget, to_str(budget, value)) : value.require_string();
}

Value replace_method(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(budget, self, old.require_string(), inserted(budget, self, replacement), most.require_integer())
      .as_markup(self.markup());
}

Value join_method(Budget& budget, const String& self, const Arguments& arguments) {
  StringBuilder out(budget);
  String separator;
  for (const Value& item : collect(budget, arguments.only("iterable"))) {
    out.append(std::exchange(separator, self));
    out.append(inserted(budget, self, item));
  }
  return out.finish().as_markup(self.markup());
}

template <Side Where>
Value pad_method(Budget& budget, const String& self, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", String(" ")}});
  return pad(budget, self, width.require_integer(), fill.require_string(), Where);
}

Value zfill(Budget& budget, const String& self, const Arguments& arguments) {
  const size_t sign = self.view().starts_with('-') || self.view().starts_with('+') ? 1 : 0;
  const Integer width = arguments.only("width").require_integer() - sign;
  const String digits = pad(budget, self.substring(budget, sign, self.size()), width, String("0"), Side::left);
  return self.substring(budget, 0, sign).followed_by(budget, digits).as_markup(self.markup());
}

template <Case Wanted>
Value case_method(Budget& budget, const String& self, const Arguments& arguments) {
  arguments.require_none();
  return change_case(budget, self, [](char32_t previous, bool) {
    return Wanted == Case::title && is_cased(previous) ? Case::lower : Wanted;
  });
}

Value capitalize(Budget& budget, const String& self, const Arguments& arguments) {
  arguments.require_none();
  return capitalise(budget, self);
}

template <Case Wanted>
Value case_test(Budget& budget, const String& self, const Arguments& arguments) {
  arguments.require_none();
  return has_case(budget, self, Wanted);
}

template <bool (*Holds)(char32_t)>
Value class_test(Budget& budget, const String& self, const Arguments& arguments) {
  arguments.require_none();
  budget.spend(self.size());
  for (size_t at = 0; at < self.size(); at = next_character(self.view(), at)) {
    if (!Holds(character_at(self.view(), at))) {
      return false;
    }
  }
  return !self.empty();
}

Value format_method(Budget& budget, const String& self, const Arguments& arguments) {
  return format_with_braces(budget, self, arguments);
}

struct NamedStringMethod {
  std::string_view name;
  StringMethod method;
};

constexpr NamedStringMethod string_methods[] = {
    {"capitalize", capitalize},
    {"center", pad_method<Side::both>},
    {"count", count},
    {"endswith", affix_test<Side::right>},
    {"find", find_method<Side::left, false>},
    {"format", format_method},
    {"index", find_method<Side::left, true>},
    {"isalnum", class_test<is_alphanumeric>},
    {"isalpha", class_test<is_letter>},
    {"isdecimal", class_test<is_decimal>},
    {"isdigit", class_test<is_decimal>},
    {"islower", case_test<Case::lower>},
    {"isspace", class_test<is_space>},
    {"isupper", case_test<Case::upper>},
    {"join", join_method},
    {"ljust", pad_method<Side::right>},
    {"lower", case_method<Case::lower>},
    {"lstrip", strip_method<Side::left>},
    {"partition", partition<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_method},
    {"rfind", find_method<Side::right, false>},
    {"rindex", find_method<Side::right, true>},
    {"rjust", pad_method<Side::left>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split_method<Side::right>},
    {"rstrip", strip_method<Side::right>},
    {"split", split_method<Side::left>},
    {"splitlines", splitlines},
    {"startswith", affix_test<Side::left>},
    {"strip", strip_method<Side::both>},
    {"title", case_method<Case::title>},
    {"upper", case_method<Case::upper>},
    {"zfill", zfill},
};

}  // namespace

StringMethod find_string_method(std::string_view name) {
  const auto* entry = std::ranges::find(string_methods, name, &NamedStringMethod::name);
  return entry != std::end(string_methods) ? entry->method : nullptr;
}

}  // namespace sluice::jinja
