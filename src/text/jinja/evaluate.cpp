// The evaluator's expressions.
#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/iteration.h"
#include "text/jinja/printing.h"

namespace sluice::jinja {
namespace {

using Kind = Expression::Kind;

// So that an error can say what was missing. `name` must be a constant of the template.
Value named_if_undefined(Value value, const String& name) {
  const Undefined* missing = value.undefined();
  return missing != nullptr && missing->name.empty() ? Undefined{name.view()} : std::move(value);
}

void add_named(Arguments& arguments, const Value& name, Value value) {
  if (arguments.named.find(name.require_string()) != nullptr) {
    fail<Fault>("the argument '{:.80}' is given twice", name.string()->view());
  }
  arguments.named.set(name, std::move(value));
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression, Frame& frame) {
  const int outer_line = std::exchange(line_, expression.line);
  const Descent descent(budget_);
  Value value = evaluate_kind(expression, frame);
  line_ = outer_line;
  return value;
}

Value Evaluator::evaluate_kind(const Expression& expression, Frame& frame) {
  switch (expression.kind) {
    case Kind::constant:
      return expression.constant;
    case Kind::variable:
      return named_if_undefined(frame[expression.slot], expression.name);
    case Kind::list:
    case Kind::tuple:
      return make_list(expression, frame);
    case Kind::dict:
      return make_dict(expression, frame);
    case Kind::attribute:
    case Kind::item:
      return look_up(expression, frame);
    case Kind::slice:
      return slice(expression, frame);
    case Kind::call:
    case Kind::filter:
    case Kind::test:
      return apply(expression, frame);
    case Kind::minus:
    case Kind::plus:
      return with_sign(evaluate(expression.operands[0], frame), expression.kind == Kind::minus);
    case Kind::arithmetic:
      return do_arithmetic(expression, frame);
    case Kind::concatenation:
      return concatenate(expression, frame);
    case Kind::comparisons:
      return compare_chain(expression, frame);
    case Kind::negation:
      return !evaluate(expression.operands[0], frame).truthy();
    case Kind::conjunction:
    case Kind::disjunction:
    case Kind::conditional:
      return choose(expression, frame);
    case Kind::named:
    case Kind::spread:
    case Kind::spread_named:
    case Kind::comparison:
      break;
  }
  return evaluate(expression.operands[0], frame);
}

Value Evaluator::make_list(const Expression& expression, Frame& frame) {
  List list(budget_, expression.kind == Kind::tuple ? List::Kind::tuple : List::Kind::list);
  for (const Expression& item : expression.operands) {
    list.push(evaluate(item, frame));
  }
  return list;
}

Value Evaluator::make_dict(const Expression& expression, Frame& frame) {
  Dict dict(budget_);
  for (size_t at = 0; at < expression.operands.size(); at += 2) {
    Value key = evaluate(expression.operands[at], frame);
    dict.set(std::move(key), evaluate(expression.operands[at + 1], frame));
  }
  return dict;
}

Value Evaluator::look_up(const Expression& expression, Frame& frame) {
  const Value object = evaluate(expression.operands[0], frame);
  if (expression.kind == Kind::attribute) {
    return named_if_undefined(get_attribute(budget_, object, expression.name), expression.name);
  }
  const Expression& key = expression.operands[1];
  Value item = get_item(budget_, object, evaluate(key, frame));
  return key.constant.is<String>() ? named_if_undefined(std::move(item), *key.constant.string()) : item;
}

Value Evaluator::slice(const Expression& expression, Frame& frame) {
  const Value parts = make_list(expression, frame);
  const List& part = *parts.list();
  return get_slice(budget_, part[0], part[1], part[2], part[3]);
}

Value Evaluator::apply(const Expression& expression, Frame& frame, const Value& caller) {
  const Value subject = evaluate(expression.operands[0], frame);
  Arguments arguments(budget_);
  add_arguments(expression, frame, arguments);
  if (expression.kind == Kind::filter) {
    return (expression.filter != nullptr ? expression.filter : require_filter(expression.name.view()))(budget_, subject,
                                                                                                       arguments);
  }
  if (expression.kind == Kind::test) {
    return (expression.test != nullptr ? expression.test : require_test(expression.name.view()))(budget_, subject,
                                                                                                 arguments);
  }
  if (!caller.is<Undefined>()) {
    add_named(arguments, String("caller"), caller);
  }
  subject.require_defined();
  if (subject.object() == nullptr) {
    fail<Fault>("a value of type {} cannot be called", subject.type_name());
  }
  return subject.object()->call(arguments);
}

void Evaluator::add_arguments(const Expression& call, Frame& frame, Arguments& arguments) {
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument, frame);
    if (argument.kind == Kind::named) {
      add_named(arguments, argument.name, std::move(value));
    } else if (argument.kind == Kind::spread) {
      for (const Value& item : collect(budget_, value)) {
        arguments.positional.push(item);
      }
    } else if (argument.kind != Kind::spread_named) {
      arguments.positional.push(std::move(value));
    } else if (value.dict() == nullptr) {
      fail<Fault>("** needs a dict, not a value of type {}", value.type_name());
    } else {
      for (const auto& [name, item] : *value.dict()) {
        add_named(arguments, name, item);
      }
    }
  }
}

Value Evaluator::do_arithmetic(const Expression& expression, Frame& frame) {
  const Value left = evaluate(expression.operands[0], frame);
  return calculate(budget_, expression.arithmetic, left, evaluate(expression.operands[1], frame));
}

Value Evaluator::concatenate(const Expression& expression, Frame& frame) {
  String text = to_str(budget_, evaluate(expression.operands[0], frame));
  for (const Expression& part : std::span(expression.operands).subspan(1)) {
    text = text.followed_by(budget_, to_str(budget_, evaluate(part, frame)));
  }
  return text;
}

Value Evaluator::compare_chain(const Expression& expression, Frame& frame) {
  Value left = evaluate(expression.operands[0], frame);
  for (const Expression& link : std::span(expression.operands).subspan(1)) {
    Value right = evaluate(link.operands[0], frame);
    if (!compare(budget_, link.comparison, left, right)) {
      return false;
    }
    left = std::move(right);
  }
  return true;
}

Value Evaluator::choose(const Expression& expression, Frame& frame) {
  const std::vector<Expression>& operands = expression.operands;
  if (expression.kind == Kind::conditional) {
    const size_t chosen = evaluate(operands[1], frame).truthy() ? 0 : 2;
    return chosen < operands.size() ? evaluate(operands[chosen], frame) : Value();
  }
  Value left = evaluate(operands[0], frame);
  if (left.truthy() == (expression.kind == Kind::disjunction)) {
    return left;
  }
  return evaluate(operands[1], frame);
}

}  // namespace sluice::jinja
