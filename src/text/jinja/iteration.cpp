#include "text/jinja/iteration.h"

#include "text/jinja/characters.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

// `at` is an offset in bytes for a string, and an index otherwise.
std::optional<Value> advance(Budget& budget, const Value& value, size_t& at) {
  budget.spend();
  if (const List* list = value.list(); list != nullptr && at < list->size()) {
    return (*list)[at++];
  }
  if (const Dict* dict = value.dict(); dict != nullptr && at < dict->size()) {
    return (dict->begin() + static_cast<ptrdiff_t>(at++))->first;
  }
  if (const String* text = value.string(); text != nullptr && at < text->size()) {
    const size_t begin = std::exchange(at, next_character(text->view(), at));
    return text->substring(budget, begin, at).as_markup(false);
  }
  auto* generator = value.object_as<Generator>();
  return generator != nullptr ? generator->next() : std::nullopt;
}

}  // namespace

std::optional<Value> Generator::next() {
  const Descent descent(budget());
  if (std::exchange(running_, true)) {
    fail<Fault>("a generator reads from itself");
  }
  std::optional<Value> item = cursor_();
  running_ = false;
  return item;
}

Value make_generator(Budget& budget, Cursor cursor, int depth) {
  return Value(std::make_shared<Generator>(budget, std::move(cursor), depth));
}

Value make_generator(Budget& budget, List items) {
  const Value source(std::move(items));
  return make_generator(budget, iterate(budget, source), source.depth());
}

bool iterable(const Value& value) {
  return value.is<Undefined>() || value.is<String>() || value.list() != nullptr || value.dict() != nullptr ||
         value.object_as<Generator>() != nullptr;
}

Cursor iterate(Budget& budget, const Value& value) {
  if (!iterable(value)) {
    fail<Fault>("a value of type {} is not iterable", value.type_name());
  }
  return [&budget, value, at = size_t{0}]() mutable { return advance(budget, value, at); };
}

List collect(Budget& budget, const Value& value) {
  List items(budget);
  const Cursor next = iterate(budget, value);
  while (std::optional<Value> item = next()) {
    items.push(*std::move(item));
  }
  return items;
}

std::optional<size_t> length(Budget& budget, const Value& value) {
  if (const String* text = value.string()) {
    return count_characters(budget, *text);
  }
  if (const List* list = value.list()) {
    return list->size();
  }
  if (const Dict* dict = value.dict()) {
    return dict->size();
  }
  if (Object* object = value.object()) {
    return object->length();
  }
  return value.is<Undefined>() ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace sluice::jinja
