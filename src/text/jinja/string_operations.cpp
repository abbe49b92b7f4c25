#include "text/jinja/string_operations.h"

#include <algorithm>
#include <cstring>

namespace sluice::jinja {
namespace {

std::string reversed(std::string_view text) { return {text.rbegin(), text.rend()}; }

List reversed(Budget& budget, const List& items) {
  List result(budget);
  for (size_t index = items.size(); index > 0; --index) {
    result.push(items[index - 1]);
  }
  return result;
}

// A place between characters that moves inwards from one end of a text.
class Walker {
 public:
  Walker(Budget& budget, std::string_view text, Side from)
      : budget_(budget), text_(text), forwards_(from == Side::left), at_(forwards_ ? 0 : text.size()) {}

  size_t at() const { return at_; }
  size_t goal() const { return forwards_ ? text_.size() : 0; }

  // Moves on while `passes` holds for the offsets of the character ahead.
  void skip(FunctionRef<bool(Span)> passes) {
    while (at_ != goal()) {
      const size_t next = forwards_ ? next_character(text_, at_) : previous_character(text_, at_);
      const Span ahead{std::min(at_, next), std::max(at_, next)};
      budget_.spend_on_bytes(ahead.end - ahead.begin);
      if (!passes(ahead)) {
        return;
      }
      at_ = next;
    }
  }

 private:
  Budget& budget_;
  std::string_view text_;
  bool forwards_;
  size_t at_;
};

List split_at_spaces(Budget& budget, const String& text, Integer most, Side from) {
  const auto space = [&](Span span) { return is_space(character_at(text.view(), span.begin)); };
  List words(budget);
  Walker walker(budget, text.view(), from);
  for (walker.skip(space); walker.at() != walker.goal(); walker.skip(space)) {
    const size_t start = walker.at();
    const bool last = most-- == 0;
    walker.skip([&](Span span) { return last || !space(span); });
    words.push(text.substring(budget, std::min(start, walker.at()), std::max(start, walker.at())));
  }
  return words;
}

List split_at(Budget& budget, const String& text, std::string_view separator, Integer most, Side from) {
  if (separator.empty()) {
    fail<Fault>("a separator is empty");
  }
  // From the right is from the left in a mirror, which keeps the search linear.
  const bool mirrored = from == Side::right;
  budget.spend_on_bytes(mirrored ? text.size() + separator.size() : 0);
  const std::string mirror_text = mirrored ? reversed(text.view()) : "";
  const std::string mirror_separator = mirrored ? reversed(separator) : "";
  const std::string_view haystack = mirrored ? mirror_text : text.view();
  const std::string_view needle = mirrored ? mirror_separator : separator;
  const size_t size = text.size();
  List pieces(budget);
  for (size_t begin = 0; begin <= size;) {
    const size_t end = most-- == 0 ? size : std::min(size, find(budget, haystack, needle, begin));
    pieces.push(mirrored ? text.substring(budget, size - end, size - begin) : text.substring(budget, begin, end));
    begin = end + needle.size();
  }
  return pieces;
}

}  // namespace

size_t count_characters(Budget& budget, const String& text) {
  if (text.ascii() || text.empty()) {
    return text.size();
  }
  budget.spend_on_bytes(text.size());
  return 1 + std::ranges::count_if(text.view().substr(1), [](char byte) { return (byte & 0xC0) != 0x80; });
}

size_t byte_offset(Budget& budget, const String& text, size_t index) {
  if (text.ascii() || index >= text.size()) {
    return std::min(index, text.size());
  }
  size_t at = 0;
  for (; index > 0 && at < text.size(); --index) {
    at = next_character(text.view(), at);
  }
  budget.spend(1 + at / 8);
  return at;
}

size_t find(Budget& budget, std::string_view text, std::string_view wanted, size_t from) {
  if (wanted.empty()) {
    return from;
  }
  // Unlike string_view::find, memmem is linear on any input.
  const auto* found =
      static_cast<const char*>(memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size()));
  const size_t at = found != nullptr ? found - text.data() : absent;
  budget.spend_on_bytes(std::min(at, text.size()) - from + wanted.size());
  return at;
}

size_t find_last(Budget& budget, std::string_view text, std::string_view wanted) {
  budget.spend_on_bytes(text.size() + wanted.size());
  const size_t at = find(budget, reversed(text), reversed(wanted));
  return at == absent ? absent : text.size() - at - wanted.size();
}

String strip(Budget& budget, const String& text, const Value& characters, Side side) {
  const String* set = characters.is<None>() ? nullptr : &characters.require_string();
  const auto unwanted = [&](Span span) {
    return set != nullptr ? find(budget, set->view(), text.view().substr(span.begin, span.end - span.begin)) != absent
                          : is_space(character_at(text.view(), span.begin));
  };
  Walker left(budget, text.view(), Side::left);
  Walker right(budget, text.view(), Side::right);
  if (side != Side::right) {
    left.skip(unwanted);
  }
  if (side != Side::left && left.at() < text.size()) {
    right.skip(unwanted);
  }
  return text.substring(budget, left.at(), right.at());
}

String pad(Budget& budget, const String& text, Integer width, const String& fill, Side side) {
  if (count_characters(budget, fill) != 1) {
    fail<Fault>("a fill must be one character");
  }
  const Integer missing = std::max<Integer>(width - count_characters(budget, text), 0);
  const Integer centred = missing / 2 + (missing & width & 1);
  const Integer before = side == Side::both ? centred : side == Side::left ? missing : 0;
  StringBuilder out(budget);
  out.append(repeat(budget, fill, before));
  out.append(text);
  out.append(repeat(budget, fill, missing - before));
  return out.finish().as_markup(text.markup());
}

String repeat(Budget& budget, const String& text, Integer times) {
  StringBuilder out(budget);
  if (!text.empty() && times > 0) {
    out.reserve(static_cast<size_t>(std::min<Integer>(std::min<Integer>(times, INT64_MAX) * text.size(), INT64_MAX)));
    for (; times > 0; --times) {
      out.append(text);
    }
  }
  return out.finish().as_markup(text.markup());
}

List split(Budget& budget, const String& text, const Value& separator, Integer most, Side from) {
  List pieces = separator.is<None>() ? split_at_spaces(budget, text, most, from)
                                     : split_at(budget, text, separator.require_string().view(), most, from);
  return from == Side::right ? reversed(budget, pieces) : std::move(pieces);
}

List split_lines(Budget& budget, const String& text, bool keep_ends) {
  const std::string_view view = text.view();
  budget.spend(view.size());
  List lines(budget);
  for (size_t begin = 0, at = 0; at < view.size();) {
    const size_t next = view.substr(at).starts_with("\r\n") ? at + 2 : next_character(view, at);
    const bool breaks = is_line_break(character_at(view, at));
    if (breaks || next == view.size()) {
      lines.push(text.substring(budget, begin, breaks && !keep_ends ? at : next));
      begin = next;
    }
    at = next;
  }
  return lines;
}

String replace(Budget& budget, const String& text, const String& old, const String& replacement, Integer most) {
  StringBuilder out(budget);
  size_t copied = 0;
  for (size_t from = 0; from <= text.size() && most != 0; --most) {
    const size_t at = find(budget, text.view(), old.view(), from);
    if (at == absent) {
      break;
    }
    out.append(text, copied, at);
    out.append(replacement);
    copied = at + old.size();
    from = old.empty() ? next_character(text.view(), at) : copied;
  }
  out.append(text, copied, text.size());
  return out.finish();
}

String change_case(Budget& budget, const String& text, FunctionRef<Case(char32_t, bool)> choose) {
  budget.spend(text.size());
  StringBuilder out(budget);
  char32_t previous = 0;
  for (size_t at = 0; at < text.size(); at = next_character(text.view(), at)) {
    out.append(recased(text.view(), at, choose(previous, at == 0)), text.origin_at(at));
    previous = character_at(text.view(), at);
  }
  return out.finish().as_markup(text.markup());
}

String change_case(Budget& budget, const String& text, Case wanted) {
  return change_case(budget, text, [wanted](char32_t, bool) { return wanted; });
}

String capitalise(Budget& budget, const String& text) {
  return change_case(budget, text, [](char32_t, bool first) { return first ? Case::title : Case::lower; });
}

bool has_case(Budget& budget, const String& text, Case wanted) {
  budget.spend(text.size());
  bool found = false;
  for (size_t at = 0; at < text.size(); at = next_character(text.view(), at)) {
    const char32_t character = character_at(text.view(), at);
    if (wanted == Case::lower ? is_lower(character) : is_upper(character)) {
      found = true;
    } else if (is_cased(character)) {
      return false;
    }
  }
  return found;
}

void append_escaped(StringBuilder& out, const String& text, FunctionRef<std::string(char32_t)> escape) {
  out.budget().spend(text.size());
  const std::string_view view = text.view();
  size_t copied = 0;
  for (size_t at = 0; at < view.size(); at = next_character(view, at)) {
    if (const std::string escaped = escape(character_at(view, at)); !escaped.empty()) {
      out.append(text, copied, at);
      out.append(escaped, text.origin_at(at));
      copied = next_character(view, at);
    }
  }
  out.append(text, copied, view.size());
}

String escape_html(Budget& budget, const String& text) {
  if (text.markup()) {
    return text;
  }
  StringBuilder out(budget);
  append_escaped(out, text, [](char32_t character) -> std::string {
    if (character == '"' || character == '\'') {
      return fmt::format("&#{};", static_cast<int>(character));
    }
    return character == '&' ? "&amp;" : character == '<' ? "&lt;" : character == '>' ? "&gt;" : "";
  });
  return out.finish().as_markup();
}

}  // namespace sluice::jinja
