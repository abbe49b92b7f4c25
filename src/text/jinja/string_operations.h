// Python's algorithms on strings. Each keeps the origin of every byte, and takes time in proportion to the text.
#pragma once

#include "base/function_ref.h"
#include "text/jinja/characters.h"
#include "text/jinja/value.h"

namespace sluice::jinja {

size_t count_characters(Budget& budget, const String& text);
// Where character number `index` starts, or the size where there are not so many.
size_t byte_offset(Budget& budget, const String& text, size_t index);

// In bytes; npos where `wanted` is absent.
size_t find(Budget& budget, std::string_view text, std::string_view wanted, size_t from = 0);
size_t find_last(Budget& budget, std::string_view text, std::string_view wanted);

enum class Side { left, right, both };

// `characters` is a string, or none for white space.
String strip(Budget& budget, const String& text, const Value& characters, Side side);
// `side` is where the copies of `fill` go.
String pad(Budget& budget, const String& text, Integer width, const String& fill, Side side);
String repeat(Budget& budget, const String& text, Integer times);

// `separator` is a string, or none for runs of white space. A negative `most` is no limit.
List split(Budget& budget, const String& text, const Value& separator, Integer most, Side from);
List split_lines(Budget& budget, const String& text, bool keep_ends);
String replace(Budget& budget, const String& text, const String& old, const String& replacement, Integer most);

// `choose` is given the character before the one to change, and whether there is none.
String change_case(Budget& budget, const String& text, FunctionRef<Case(char32_t previous, bool first)> choose);
String change_case(Budget& budget, const String& text, Case wanted);
String capitalise(Budget& budget, const String& text);
// Whether there are cased characters, and all of them are in this case.
bool has_case(Budget& budget, const String& text, Case wanted);

// Appends `text`, with each character replaced by what `escape` gives for it, unless that is empty.
void append_escaped(StringBuilder& out, const String& text, FunctionRef<std::string(char32_t)> escape);
// Gives markup, and leaves markup as it is.
String escape_html(Budget& budget, const String& text);

}  // namespace sluice::jinja
