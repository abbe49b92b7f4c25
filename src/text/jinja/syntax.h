// A parsed template. The parser makes the tree, and scopes.h then gives every variable its slot.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "text/jinja/arithmetic.h"
#include "text/jinja/comparison.h"
#include "text/jinja/filters.h"
#include "text/jinja/tests.h"
#include "text/jinja/value.h"

namespace sluice::jinja {

// Where a variable lives. The template has a frame of slots, and so has each call of a macro or a recursive loop.
struct Slot {
  int frames_out = 0;
  int index = 0;
};

struct Expression {
  // Beside each kind are its operands.
  enum class Kind {
    constant,
    variable,
    list,           // the items
    tuple,          // the items
    dict,           // a key, its value, the next key...
    attribute,      // the object
    item,           // the object, the key
    slice,          // the object, start, stop, step
    call,           // the function, the arguments
    filter,         // the value, the arguments
    test,           // the value, the arguments
    named,          // an argument: its value
    spread,         // *arguments
    spread_named,   // **arguments
    minus,          // the number
    plus,           // the number
    arithmetic,     // left, right
    concatenation,  // every part that ~ joins
    comparisons,    // the first value, then a `comparison` for each link of the chain
    comparison,     // the right side
    negation,       // the value
    conjunction,    // left, right
    disjunction,    // left, right
    conditional,    // the value, the condition, and the other value if there is one
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  String name;  // of a variable, attribute, filter, test or named argument
  Value constant;
  Arithmetic arithmetic = Arithmetic::add;
  Comparison comparison = Comparison::equal;
  Slot slot;
  Filter filter = nullptr;
  Test test = nullptr;
};

// What a variable holds each time its scope is entered.
struct Binding {
  enum class Source { nothing, outer_scope, context };

  int index = 0;
  Source source = Source::nothing;
  Slot outer;
  String name;
};

struct Statement;

// Statements with a scope of their own.
struct Block {
  std::vector<Statement> statements;
  std::vector<Binding> bindings;
};

// A target below is a variable, a tuple of targets, or the attribute of a namespace.

struct Print {
  Expression value;
};

struct Assignment {
  Expression target;
  Expression value;
};

struct Branch {
  Expression condition;
  std::vector<Statement> statements;
};

struct Choice {
  std::vector<Branch> branches;
};

// The `if` of a for loop, which has its own copy of the target.
struct ItemCondition {
  Expression target;
  Expression condition;
  std::vector<Binding> bindings;
};

struct ForLoop {
  Expression target;
  Expression items;
  std::optional<ItemCondition> only_if;
  Block body;
  Block otherwise;
  bool recursive = false;
  int loop_index = 0;  // the slot of `loop`
  int frame_size = 0;  // of a recursive loop
};

// A block whose output is filtered, then assigned or else printed: the `set` and `filter` blocks.
struct Capture {
  std::optional<Expression> target;
  Expression filtered;  // reads the output from a variable with an empty name
  Block body;
  int output_index = 0;
};

struct With {
  std::vector<Assignment> assignments;
  Block body;
};

struct Routine {
  struct Parameter {
    Expression variable;
    std::optional<Expression> fallback;
  };

  String name;
  std::vector<Parameter> parameters;
  Block body;
  int frame_size = 0;
  // The slots of the implicit parameters, for those that the body mentions.
  std::optional<int> caller_index;
  std::optional<int> varargs_index;
  std::optional<int> kwargs_index;
};

struct MacroDefinition {
  Expression target;
  Routine routine;
};

struct CallBlock {
  Expression call;
  Routine caller;
};

enum class Flow { onward, break_loop, continue_loop };

struct Statement {
  std::variant<Print, Assignment, Choice, ForLoop, Capture, With, MacroDefinition, CallBlock, Flow> node;
};

}  // namespace sluice::jinja
