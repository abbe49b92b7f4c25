// Parses expressions by recursive descent, with Jinja2's precedence.
#pragma once

#include "text/jinja/lexeme_stream.h"
#include "text/jinja/syntax.h"

namespace sluice::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(LexemeStream& stream) : stream_(stream) {}

  Expression expression();
  // Each of these three also reads a tuple written without brackets.
  Expression expressions();
  // Leaves an `if` to the tag, as `for` needs.
  Expression expressions_before_if();
  Expression targets();

  // One filter with its arguments, after the bar.
  Expression filter(Expression value);

  Expression constant(Value value) const;
  Expression variable(std::string_view name) const;

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression node(Expression::Kind kind, Expression first) const;
  Expression node(Expression::Kind kind, Expression first, Expression second) const;
  Expression tuple_of(Rule item);
  Expression target();

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparisons();
  std::optional<Comparison> take_comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression arithmetic(Rule operand, std::initializer_list<std::pair<std::string_view, Arithmetic>> signs);
  Expression filtered();
  Expression signed_value();
  Expression with_suffixes(Expression value);
  Expression subscript(Expression value);
  Expression test(Expression value);
  void add_arguments(Expression& call);
  Expression primary();
  Expression collection(Expression::Kind kind, std::string_view closer);

  LexemeStream& stream_;
};

}  // namespace sluice::jinja
