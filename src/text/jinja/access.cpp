#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/iteration.h"
#include "text/jinja/methods.h"
#include "text/jinja/numbers.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

bool indexable(const Value& value) {
  return value.is<String>() || (value.list() != nullptr && !value.list()->is_view());
}

Value at_index(Budget& budget, const Value& value, Integer index) {
  const Integer size = *length(budget, value);
  if (index < -size || index >= size) {
    return {};
  }
  const auto at = static_cast<size_t>(index < 0 ? index + size : index);
  if (const String* text = value.string()) {
    const size_t begin = byte_offset(budget, *text, at);
    return text->substring(budget, begin, next_character(text->view(), begin));
  }
  return (*value.list())[at];
}

struct Stride {
  Integer start = 0;
  Integer stop = 0;
  Integer step = 1;

  bool covers(Integer at) const { return step > 0 ? at < stop : at > stop; }
};

Stride resolve_slice(Integer size, const Value& start, const Value& stop, const Value& step) {
  const Integer by = step.is<None>() ? 1 : step.require_integer();
  if (by == 0) {
    fail<Fault>("a slice's step is zero");
  }
  const Integer lowest = by > 0 ? 0 : -1;
  const Integer highest = size + lowest;
  const auto bound = [&](const Value& given, Integer fallback) {
    if (given.is<None>()) {
      return fallback;
    }
    const Integer index = given.require_integer();
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  return {bound(start, by > 0 ? lowest : highest), bound(stop, by > 0 ? highest : lowest), by};
}

String slice_string(Budget& budget, const String& text, Stride stride) {
  if (!stride.covers(stride.start)) {
    return String().as_markup(text.markup());
  }
  size_t offset = byte_offset(budget, text, static_cast<size_t>(stride.start));
  if (stride.step == 1) {
    return text.substring(budget, offset, byte_offset(budget, text, static_cast<size_t>(stride.stop)));
  }
  budget.spend(text.size());
  StringBuilder out(budget);
  for (Integer at = stride.start; stride.covers(at); at += stride.step > 0 ? 1 : -1) {
    const size_t end = next_character(text.view(), offset);
    if ((at - stride.start) % stride.step == 0) {
      out.append(text, offset, end);
    }
    offset = stride.step > 0 || offset == 0 ? end : previous_character(text.view(), offset);
  }
  return out.finish().as_markup(text.markup());
}

}  // namespace

Value get_member(Budget& budget, const Value& value, const String& name) {
  value.require_defined();
  Object* object = value.object();
  return object != nullptr ? object->attribute(name) : bind_method(budget, value, name.view());
}

Value get_attribute(Budget& budget, const Value& value, const String& name) {
  Value member = get_member(budget, value, name);
  if (value.dict() == nullptr || !member.is<Undefined>() || member.undefined()->forbidden) {
    return member;
  }
  const Value* item = value.dict()->find(name);
  return item != nullptr ? *item : Value();
}

Value get_item(Budget& budget, const Value& value, const Value& key) {
  value.require_defined();
  if (const Dict* dict = value.dict(); dict != nullptr && hashable(budget, key)) {
    if (const Value* item = dict->find(key)) {
      return *item;
    }
  } else if (key.integer() && indexable(value)) {
    return at_index(budget, value, *key.integer());
  }
  return key.is<String>() ? get_member(budget, value, *key.string()) : Value();
}

Value get_path(Budget& budget, Value value, const Value& path, const Value& fallback) {
  const auto descend = [&](const Value& key) {
    value = get_item(budget, value, key);
    value = value.is<Undefined>() && !fallback.is<None>() ? fallback : value;
  };
  if (const String* text = path.string()) {
    budget.spend(text->size());
    for (size_t begin = 0; begin <= text->size();) {
      const size_t end = std::min(text->view().find('.', begin), text->size());
      const String part = text->substring(budget, begin, end);
      const bool is_index = !part.empty() && part.view().find_first_not_of("0123456789") == std::string_view::npos;
      descend(is_index ? Value(*parse_integer(part.view(), 10)) : part);
      begin = end + 1;
    }
  } else if (!path.is<None>()) {
    descend(path);
  }
  return value;
}

Value get_slice(Budget& budget, const Value& value, const Value& start, const Value& stop, const Value& step) {
  value.require_defined();
  if (!indexable(value)) {
    fail<Fault>("a value of type {} cannot be sliced", value.type_name());
  }
  const Stride stride = resolve_slice(*length(budget, value), start, stop, step);
  if (const String* text = value.string()) {
    return slice_string(budget, *text, stride);
  }
  List result(budget, value.list()->kind());
  for (Integer at = stride.start; stride.covers(at); at += stride.step) {
    result.push((*value.list())[static_cast<size_t>(at)]);
  }
  return result;
}

}  // namespace sluice::jinja
