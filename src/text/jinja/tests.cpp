#include "text/jinja/tests.h"

#include <algorithm>

#include "text/jinja/arithmetic.h"
#include "text/jinja/comparison.h"
#include "text/jinja/filters.h"
#include "text/jinja/iteration.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace sluice::jinja {
namespace {

bool is_defined(const Value& value) { return !value.is<Undefined>(); }
bool is_true(const Value& value) { return value.is<bool>() && value.truthy(); }
bool is_false(const Value& value) { return value.is<bool>() && !value.truthy(); }
bool is_number(const Value& value) { return value.number().has_value(); }
bool is_mapping(const Value& value) { return value.dict() != nullptr; }
bool is_escaped(const Value& value) { return value.is<String>() && value.string()->markup(); }
bool is_filter(const Value& value) { return value.is<String>() && find_filter(value.string()->view()) != nullptr; }
bool is_test(const Value& value) { return value.is<String>() && find_test(value.string()->view()) != nullptr; }

// Python asks only whether the methods exist. Those of an undefined value do, though they fail.
bool is_callable(const Value& value) {
  return value.is<Undefined>() || (value.object() != nullptr && value.object()->callable());
}
bool is_sequence(const Value& value) {
  return value.list() != nullptr ? !value.list()->is_view() : iterable(value) && value.object() == nullptr;
}

template <bool (*Holds)(const Value&)>
bool plain_test(Budget& /*budget*/, const Value& value, const Arguments& arguments) {
  arguments.require_none();
  return Holds(value);
}

template <class T>
bool of_type(Budget& /*budget*/, const Value& value, const Arguments& arguments) {
  arguments.require_none();
  return value.is<T>();
}

template <Comparison How>
bool compares(Budget& budget, const Value& value, const Arguments& arguments) {
  return compare(budget, How, value, arguments.only("seq"));
}

template <int Remainder>
bool has_parity(Budget& budget, const Value& value, const Arguments& arguments) {
  arguments.require_none();
  return equal(budget, calculate(budget, Arithmetic::modulo, value, 2), Remainder);
}

bool divisible_by(Budget& budget, const Value& value, const Arguments& arguments) {
  return equal(budget, calculate(budget, Arithmetic::modulo, value, arguments.only("num")), 0);
}

template <Case Wanted>
bool in_case(Budget& budget, const Value& value, const Arguments& arguments) {
  arguments.require_none();
  return has_case(budget, to_str(budget, value), Wanted);
}

// Which equal numbers and strings are one object is an accident in Python. Here all of them are.
bool same_as(Budget& budget, const Value& value, const Arguments& arguments) {
  const Value other = arguments.only("other");
  return value.list() == other.list() && value.dict() == other.dict() && value.type_name() == other.type_name() &&
         is_defined(value) && equal(budget, value, other);
}

struct NamedTest {
  std::string_view name;
  Test test;
};

constexpr NamedTest tests[] = {
    {"boolean", of_type<bool>},
    {"callable", plain_test<is_callable>},
    {"defined", plain_test<is_defined>},
    {"divisibleby", divisible_by},
    {"escaped", plain_test<is_escaped>},
    {"even", has_parity<0>},
    {"false", plain_test<is_false>},
    {"filter", plain_test<is_filter>},
    {"float", of_type<double>},
    {"in", compares<Comparison::in>},
    {"integer", of_type<Integer>},
    {"iterable", plain_test<iterable>},
    {"lower", in_case<Case::lower>},
    {"mapping", plain_test<is_mapping>},
    {"none", of_type<None>},
    {"number", plain_test<is_number>},
    {"odd", has_parity<1>},
    {"sameas", same_as},
    {"sequence", plain_test<is_sequence>},
    {"string", of_type<String>},
    {"test", plain_test<is_test>},
    {"true", plain_test<is_true>},
    {"undefined", of_type<Undefined>},
    {"upper", in_case<Case::upper>},
    {"==", compares<Comparison::equal>},
    {"eq", compares<Comparison::equal>},
    {"equalto", compares<Comparison::equal>},
    {"!=", compares<Comparison::not_equal>},
    {"ne", compares<Comparison::not_equal>},
    {"<", compares<Comparison::less>},
    {"lt", compares<Comparison::less>},
    {"lessthan", compares<Comparison::less>},
    {"<=", compares<Comparison::less_or_equal>},
    {"le", compares<Comparison::less_or_equal>},
    {">", compares<Comparison::greater>},
    {"gt", compares<Comparison::greater>},
    {"greaterthan", compares<Comparison::greater>},
    {">=", compares<Comparison::greater_or_equal>},
    {"ge", compares<Comparison::greater_or_equal>},
};

}  // namespace

Test find_test(std::string_view name) {
  const auto* entry = std::ranges::find(tests, name, &NamedTest::name);
  return entry != std::end(tests) ? entry->test : nullptr;
}

Test require_test(std::string_view name) {
  const Test test = find_test(name);
  if (test == nullptr) {
    fail<Fault>("there is no test named '{:.80}'", name);
  }
  return test;
}

}  // namespace sluice::jinja
