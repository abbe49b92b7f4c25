#include "text/jinja/expression_parser.h"

#include <set>

namespace sluice::jinja {
namespace {

using Kind = Expression::Kind;

// The height is bounded here because a chain such as a + b + c deepens the tree without deepening the parser.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > expression_height_limit) {
    fail_at<LimitExceeded>(parent.line, "an expression passes the limit of {} operations deep",
                           expression_height_limit);
  }
  parent.operands.push_back(std::move(operand));
}

void require_assignable(const Expression& target) {
  if (target.kind != Kind::variable && target.kind != Kind::tuple) {
    fail_at(target.line, "only a variable can be assigned to");
  }
  std::ranges::for_each(target.operands, require_assignable);
}

}  // namespace

Expression ExpressionParser::constant(Value value) const {
  return {.line = stream_.line(), .constant = std::move(value)};
}

Expression ExpressionParser::variable(std::string_view name) const {
  return {.kind = Kind::variable, .line = stream_.line(), .name = String(name)};
}

Expression ExpressionParser::node(Kind kind, Expression first) const {
  Expression result{.kind = kind, .line = stream_.line()};
  add_operand(result, std::move(first));
  return result;
}

Expression ExpressionParser::node(Kind kind, Expression first, Expression second) const {
  Expression result = node(kind, std::move(first));
  add_operand(result, std::move(second));
  return result;
}

Expression ExpressionParser::expressions() { return tuple_of(&ExpressionParser::expression); }

Expression ExpressionParser::expressions_before_if() { return tuple_of(&ExpressionParser::disjunction); }

Expression ExpressionParser::targets() { return tuple_of(&ExpressionParser::target); }

Expression ExpressionParser::tuple_of(Rule item) {
  Expression first = (this->*item)();
  if (!stream_.at(",")) {
    return first;
  }
  Expression tuple = node(Kind::tuple, std::move(first));
  while (stream_.take(",") && !stream_.at(")") && !stream_.at("}}") && !stream_.at("%}")) {
    add_operand(tuple, (this->*item)());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  Expression result = primary();
  require_assignable(result);
  if (result.kind == Kind::variable && stream_.take(".")) {
    result = node(Kind::attribute, std::move(result));
    result.name = String(stream_.expect_name());
  }
  return result;
}

Expression ExpressionParser::expression() {
  const LexemeStream::Nested nested(stream_);
  Expression value = disjunction();
  while (stream_.take("if")) {
    value = node(Kind::conditional, std::move(value), disjunction());
    if (stream_.take("else")) {
      add_operand(value, expression());
    }
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression value = conjunction();
  while (stream_.take("or")) {
    value = node(Kind::disjunction, std::move(value), conjunction());
  }
  return value;
}

Expression ExpressionParser::conjunction() {
  Expression value = negation();
  while (stream_.take("and")) {
    value = node(Kind::conjunction, std::move(value), negation());
  }
  return value;
}

Expression ExpressionParser::negation() {
  if (!stream_.take("not")) {
    return comparisons();
  }
  const LexemeStream::Nested nested(stream_);
  return node(Kind::negation, negation());
}

std::optional<Comparison> ExpressionParser::take_comparison() {
  static constexpr std::pair<std::string_view, Comparison> signs[] = {
      {"==", Comparison::equal},  {"!=", Comparison::not_equal},
      {"<", Comparison::less},    {"<=", Comparison::less_or_equal},
      {">", Comparison::greater}, {">=", Comparison::greater_or_equal},
      {"in", Comparison::in},
  };
  if (stream_.at("in", 1) && stream_.take("not")) {
    stream_.next();
    return Comparison::not_in;
  }
  for (const auto& [sign, comparison] : signs) {
    if (stream_.take(sign)) {
      return comparison;
    }
  }
  return std::nullopt;
}

Expression ExpressionParser::comparisons() {
  Expression first = sum();
  std::optional<Comparison> how = take_comparison();
  if (!how) {
    return first;
  }
  Expression chain = node(Kind::comparisons, std::move(first));
  for (; how; how = take_comparison()) {
    add_operand(chain, node(Kind::comparison, sum()));
    chain.operands.back().comparison = *how;
  }
  return chain;
}

Expression ExpressionParser::arithmetic(Rule operand,
                                        std::initializer_list<std::pair<std::string_view, Arithmetic>> signs) {
  Expression value = (this->*operand)();
  while (true) {
    const auto* sign = std::ranges::find_if(signs, [&](const auto& entry) { return stream_.at(entry.first); });
    if (sign == signs.end()) {
      return value;
    }
    const int line = stream_.next().line;
    value = node(Kind::arithmetic, std::move(value), (this->*operand)());
    value.arithmetic = sign->second;
    value.line = line;
  }
}

Expression ExpressionParser::sum() {
  return arithmetic(&ExpressionParser::concatenation, {{"+", Arithmetic::add}, {"-", Arithmetic::subtract}});
}

Expression ExpressionParser::concatenation() {
  Expression first = product();
  if (!stream_.at("~")) {
    return first;
  }
  Expression parts = node(Kind::concatenation, std::move(first));
  while (stream_.take("~")) {
    add_operand(parts, product());
  }
  return parts;
}

Expression ExpressionParser::product() {
  return arithmetic(&ExpressionParser::power, {{"*", Arithmetic::multiply},
                                               {"/", Arithmetic::divide},
                                               {"//", Arithmetic::floor_divide},
                                               {"%", Arithmetic::modulo}});
}

// Unlike Python's, it groups to the left and binds less tightly than a sign.
Expression ExpressionParser::power() { return arithmetic(&ExpressionParser::filtered, {{"**", Arithmetic::power}}); }

Expression ExpressionParser::filtered() {
  Expression value = signed_value();
  while (true) {
    if (stream_.take("|")) {
      value = filter(std::move(value));
    } else if (stream_.take("is")) {
      value = stream_.take("not") ? node(Kind::negation, test(std::move(value))) : test(std::move(value));
    } else if (stream_.at("(")) {
      value = node(Kind::call, std::move(value));
      add_arguments(value);
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::signed_value() {
  if (!stream_.at("-") && !stream_.at("+")) {
    return with_suffixes(primary());
  }
  const LexemeStream::Nested nested(stream_);
  const Kind kind = stream_.next().spelling == "-" ? Kind::minus : Kind::plus;
  return node(kind, signed_value());
}

Expression ExpressionParser::with_suffixes(Expression value) {
  while (true) {
    if (stream_.at(".") && stream_.peek(1).value.is<Integer>()) {
      stream_.next();
      value = node(Kind::item, std::move(value), constant(stream_.next().value));
    } else if (stream_.take(".")) {
      value = node(Kind::attribute, std::move(value));
      value.name = String(stream_.expect_name());
    } else if (stream_.take("[")) {
      value = subscript(std::move(value));
      stream_.expect("]");
    } else if (stream_.at("(")) {
      value = node(Kind::call, std::move(value));
      add_arguments(value);
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::subscript(Expression value) {
  const auto bound = [&] { return stream_.at(":") || stream_.at("]") ? constant(None{}) : expression(); };
  Expression result = node(Kind::item, std::move(value), stream_.at(":") ? constant(None{}) : expressions());
  if (stream_.take(":")) {
    result.kind = Kind::slice;
    add_operand(result, bound());
    add_operand(result, stream_.take(":") ? bound() : constant(None{}));
  }
  return result;
}

Expression ExpressionParser::filter(Expression value) {
  Expression result = node(Kind::filter, std::move(value));
  result.name = String(stream_.expect_name());
  result.filter = find_filter(result.name.view());
  if (stream_.at("(")) {
    add_arguments(result);
  }
  return result;
}

Expression ExpressionParser::test(Expression value) {
  Expression result = node(Kind::test, std::move(value));
  result.name = String(stream_.expect_name());
  result.test = find_test(result.name.view());
  // One argument needs no brackets, as in `is divisibleby 3`.
  const bool word =
      stream_.peek().kind == Lexeme::Kind::name && !stream_.at("else") && !stream_.at("or") && !stream_.at("and");
  if (stream_.at("(")) {
    add_arguments(result);
  } else if (word || stream_.peek().kind == Lexeme::Kind::constant || stream_.at("[") || stream_.at("{")) {
    add_operand(result, with_suffixes(primary()));
  }
  return result;
}

void ExpressionParser::add_arguments(Expression& call) {
  std::set<std::string_view> names;
  stream_.expect("(");
  while (!stream_.take(")")) {
    if (stream_.take("*")) {
      add_operand(call, node(Kind::spread, expression()));
    } else if (stream_.take("**")) {
      add_operand(call, node(Kind::spread_named, expression()));
    } else if (stream_.at("=", 1)) {
      const std::string& name = stream_.expect_name();
      if (!names.insert(name).second) {
        fail_at(stream_.line(), "the argument '{:.80}' is given twice", name);
      }
      stream_.next();
      add_operand(call, node(Kind::named, expression()));
      call.operands.back().name = String(name);
    } else if (names.empty()) {
      add_operand(call, expression());
    } else {
      stream_.unexpected("an argument with a name");
    }
    if (!stream_.at(")")) {
      stream_.expect(",");
    }
  }
}

Expression ExpressionParser::primary() {
  if (stream_.take("(")) {
    Expression inner = stream_.at(")") ? Expression{.kind = Kind::tuple, .line = stream_.line()} : expressions();
    stream_.expect(")");
    return inner;
  }
  if (stream_.take("[")) {
    return collection(Kind::list, "]");
  }
  if (stream_.take("{")) {
    return collection(Kind::dict, "}");
  }
  if (stream_.peek().value.is<String>() && stream_.peek().kind == Lexeme::Kind::constant) {
    std::string joined;
    while (stream_.peek().value.is<String>()) {
      joined += stream_.next().value.string()->view();
    }
    return constant(String(joined));
  }
  if (stream_.peek().kind == Lexeme::Kind::constant) {
    return constant(stream_.next().value);
  }
  if (stream_.peek().kind != Lexeme::Kind::name) {
    stream_.unexpected("an expression");
  }
  const std::string& name = stream_.next().spelling;
  if (name == "true" || name == "True" || name == "false" || name == "False") {
    return constant(name == "true" || name == "True");
  }
  return name == "none" || name == "None" ? constant(None{}) : variable(name);
}

Expression ExpressionParser::collection(Kind kind, std::string_view closer) {
  Expression result{.kind = kind, .line = stream_.line()};
  while (!stream_.take(closer)) {
    add_operand(result, expression());
    if (kind == Kind::dict) {
      stream_.expect(":");
      add_operand(result, expression());
    }
    if (!stream_.at(closer)) {
      stream_.expect(",");
    }
  }
  return result;
}

}  // namespace sluice::jinja
