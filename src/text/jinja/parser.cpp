#include "text/jinja/parser.h"

#include "text/jinja/expression_parser.h"

namespace sluice::jinja {
namespace {

// Each function that reads a tag starts after the tag's name, and stops before the last %} of its block.
class Parser {
 public:
  explicit Parser(std::string_view source) : stream_(source), parse_(stream_) {}

  // Up to the name of a tag in `enders`, or to the end of the template where there are none.
  std::vector<Statement> statements(std::initializer_list<std::string_view> enders) {
    const LexemeStream::Nested nested(stream_);
    std::vector<Statement> result;
    while (stream_.peek().kind != Lexeme::Kind::end) {
      if (stream_.take("{{")) {
        result.push_back({Print{parse_.expressions()}});
        stream_.expect("}}");
      } else if (!stream_.take("{%")) {
        result.push_back({Print{parse_.constant(stream_.peek().value)}});
        stream_.next();
      } else if (std::ranges::find(enders, stream_.peek().spelling) != enders.end()) {
        return result;
      } else {
        result.push_back(tag());
        stream_.expect("%}");
      }
    }
    if (enders.size() > 0) {
      stream_.unexpected(*enders.begin());
    }
    return result;
  }

 private:
  std::vector<Statement> body(std::initializer_list<std::string_view> enders) {
    stream_.take(":");
    stream_.expect("%}");
    return statements(enders);
  }

  Block block_until(std::string_view ender) {
    Block block{body({ender})};
    stream_.next();
    return block;
  }

  // For a body that Jinja2 compiles to a function, which `break` cannot leave.
  Block function_until(std::string_view ender) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Block block = block_until(ender);
    in_loop_ = was_in_loop;
    return block;
  }

  Statement tag() {
    static constexpr std::pair<std::string_view, Statement (Parser::*)()> tags[] = {
        {"if", &Parser::choice},   {"for", &Parser::for_loop},          {"set", &Parser::set},
        {"macro", &Parser::macro}, {"call", &Parser::call_block},       {"filter", &Parser::filter_block},
        {"with", &Parser::with},   {"generation", &Parser::generation},
    };
    const int line = stream_.line();
    const std::string& name = stream_.expect_name();
    for (const auto& [known, read] : tags) {
      if (name == known) {
        return (this->*read)();
      }
    }
    if (in_loop_ && (name == "break" || name == "continue")) {
      return {name == "break" ? Flow::break_loop : Flow::continue_loop};
    }
    fail_at(line, "the tag '{:.80}' is out of place, or not supported", name);
  }

  Statement choice() {
    Choice result;
    std::string_view ender;
    do {
      Expression condition = parse_.expressions_before_if();
      result.branches.push_back({std::move(condition), body({"endif", "elif", "else"})});
      ender = stream_.next().spelling;
    } while (ender == "elif");
    if (ender == "else") {
      result.branches.push_back({parse_.constant(true), block_until("endif").statements});
    }
    return {std::move(result)};
  }

  Statement for_loop() {
    ForLoop loop{.target = parse_.targets()};
    stream_.expect("in");
    loop.items = parse_.expressions_before_if();
    if (stream_.take("if")) {
      loop.only_if = ItemCondition{loop.target, parse_.expression()};
    }
    loop.recursive = stream_.take("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    loop.body.statements = body({"endfor", "else"});
    in_loop_ = was_in_loop;
    if (stream_.next().spelling == "else") {
      loop.otherwise = loop.recursive ? function_until("endfor") : block_until("endfor");
    }
    return {std::move(loop)};
  }

  Statement set() {
    Expression target = parse_.targets();
    if (stream_.take("=")) {
      return {Assignment{std::move(target), parse_.expressions()}};
    }
    return {Capture{std::move(target), further_filters(parse_.variable("")), block_until("endset")}};
  }

  Statement filter_block() {
    return {Capture{std::nullopt, further_filters(parse_.filter(parse_.variable(""))), block_until("endfilter")}};
  }

  Expression further_filters(Expression value) {
    while (stream_.take("|")) {
      value = parse_.filter(std::move(value));
    }
    return value;
  }

  Statement with() {
    With result;
    while (!stream_.at("%}")) {
      if (!result.assignments.empty()) {
        stream_.expect(",");
      }
      Expression target = parse_.targets();
      stream_.expect("=");
      result.assignments.push_back({std::move(target), parse_.expression()});
    }
    result.body = block_until("endwith");
    return {std::move(result)};
  }

  // transformers marks the assistant's words with it, for training. To rendering it is only a scope.
  Statement generation() { return {With{.body = function_until("endgeneration")}}; }

  std::vector<Routine::Parameter> parameters() {
    std::vector<Routine::Parameter> result;
    stream_.expect("(");
    while (!stream_.take(")")) {
      if (!result.empty()) {
        stream_.expect(",");
      }
      Routine::Parameter parameter{parse_.variable(stream_.expect_name())};
      if (stream_.at("=") || (!result.empty() && result.back().fallback)) {
        stream_.expect("=");
        parameter.fallback = parse_.expression();
      }
      result.push_back(std::move(parameter));
    }
    return result;
  }

  Statement macro() {
    const std::string& name = stream_.expect_name();
    return {MacroDefinition{parse_.variable(name), {String(name), parameters(), function_until("endmacro")}}};
  }

  Statement call_block() {
    CallBlock result{.caller = {.name = String("caller")}};
    if (stream_.at("(")) {
      result.caller.parameters = parameters();
    }
    result.call = parse_.expression();
    if (result.call.kind != Expression::Kind::call) {
      stream_.unexpected("a call");
    }
    result.caller.body = function_until("endcall");
    return {std::move(result)};
  }

  LexemeStream stream_;
  ExpressionParser parse_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return {Parser(source).statements({})}; }

}  // namespace sluice::jinja
