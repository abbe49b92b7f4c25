#include "text/jinja/scopes.h"

#include <map>

namespace sluice::jinja {
namespace {

using Kind = Expression::Kind;

struct FrameLayout {
  int level = 0;
  int size = 0;
};

// A scope is resolved in three passes: it declares its names, binds their uses, and then resolves the scopes inside it,
// which thereby see names that it assigns only after them.
class Scope {
 public:
  Scope(Scope* outer, FrameLayout& frame, std::vector<Binding>& bindings)
      : outer_(outer), frame_(frame), bindings_(bindings) {}

  void resolve(std::vector<Statement>& statements) {
    declare(statements);
    finish();
  }

 private:
  int add_slot(std::string_view name) {
    const auto [entry, added] = indices_.try_emplace(name, frame_.size);
    frame_.size += added ? 1 : 0;
    return entry->second;
  }

  std::optional<Slot> find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const auto entry = scope->indices_.find(name); entry != scope->indices_.end()) {
        return Slot{frame_.level - scope->frame_.level, entry->second};
      }
    }
    return std::nullopt;
  }

  // `caller`, `varargs` and `kwargs` become parameters of the nearest macro by being read in it.
  void claim_implicit_parameter(std::string_view name) {
    Scope* top = this;
    while (top != nullptr && top->routine_ == nullptr) {
      top = top->outer_;
    }
    if (top == nullptr || top->indices_.contains(name)) {
      return;
    }
    Routine& routine = *top->routine_;
    (name == "caller"    ? routine.caller_index
     : name == "varargs" ? routine.varargs_index
                         : routine.kwargs_index) = top->add_slot(name);
  }

  void read(Expression& expression) {
    const std::string_view name = expression.name.view();
    if (expression.kind == Kind::variable) {
      if (name == "caller" || name == "varargs" || name == "kwargs") {
        claim_implicit_parameter(name);
      }
      if (!find(name)) {
        bindings_.push_back({.index = add_slot(name), .source = Binding::Source::context, .name = expression.name});
      }
      uses_.push_back(&expression);
    }
    require_known(expression);
    const bool was_conditional = std::exchange(conditional_, conditional_ || expression.kind == Kind::conditional);
    for (Expression& operand : expression.operands) {
      read(operand);
    }
    conditional_ = was_conditional;
  }

  // Under an `if`, an unknown filter or test is a fault only when it is reached.
  void require_known(const Expression& expression) const {
    const bool filter = expression.kind == Kind::filter;
    if (!conditional_ &&
        (filter ? expression.filter == nullptr : expression.kind == Kind::test && expression.test == nullptr)) {
      fail_at(expression.line, "there is no {} named '{:.80}'", filter ? "filter" : "test", expression.name.view());
    }
  }

  void assign(Expression& target) {
    if (target.kind == Kind::attribute) {
      read(target);
      return;
    }
    for (Expression& part : target.operands) {
      assign(part);
    }
    if (target.kind != Kind::variable) {
      return;
    }
    uses_.push_back(&target);
    if (const std::string_view name = target.name.view(); !indices_.contains(name)) {
      const std::optional<Slot> outer = find(name);
      // Where a branch may skip the assignment, the name keeps the meaning that it had.
      const Binding::Source own = conditional_ ? Binding::Source::context : Binding::Source::nothing;
      bindings_.push_back(
          {add_slot(name), outer ? Binding::Source::outer_scope : own, outer.value_or(Slot()), target.name});
    }
  }

  void add_parameter(Expression& target) {
    if (target.kind == Kind::attribute) {
      fail_at(target.line, "only `set` can assign to an attribute");
    }
    for (Expression& part : target.operands) {
      add_parameter(part);
    }
    if (target.kind == Kind::variable) {
      target.slot = {.index = add_slot(target.name.view())};
    }
  }

  void declare(std::vector<Statement>& statements) {
    for (Statement& statement : statements) {
      std::visit([this](auto& node) { declare(node); }, statement.node);
    }
  }

  void declare(Flow& /*jump*/) {}
  void declare(Print& print) { read(print.value); }

  void declare(Assignment& assignment) {
    read(assignment.value);
    assign(assignment.target);
  }

  void declare(Choice& choice) {
    const bool was_conditional = std::exchange(conditional_, true);
    for (Branch& branch : choice.branches) {
      read(branch.condition);
      declare(branch.statements);
    }
    conditional_ = was_conditional;
  }

  void declare(ForLoop& loop) {
    read(loop.items);
    inner_.emplace_back(&loop);
  }

  void declare(Capture& capture) {
    if (capture.target) {
      assign(*capture.target);
    }
    inner_.emplace_back(&capture);
  }

  void declare(With& with) {
    for (Assignment& assignment : with.assignments) {
      read(assignment.value);
    }
    inner_.emplace_back(&with);
  }

  void declare(MacroDefinition& macro) {
    assign(macro.target);
    inner_.emplace_back(&macro.routine);
  }

  void declare(CallBlock& block) {
    read(block.call);
    inner_.emplace_back(&block.caller);
  }

  void finish() {
    for (Expression* use : uses_) {
      use->slot = *find(use->name.view());
    }
    for (const auto& inner : inner_) {
      std::visit([this](auto* node) { resolve_inner(*node); }, inner);
    }
  }

  void resolve_inner(ForLoop& loop) {
    FrameLayout own{.level = frame_.level + 1};
    FrameLayout& frame = loop.recursive ? own : frame_;
    if (loop.only_if) {
      Scope scope(this, frame, loop.only_if->bindings);
      scope.add_parameter(loop.only_if->target);
      scope.read(loop.only_if->condition);
      scope.finish();
    }
    Scope body(this, frame, loop.body.bindings);
    loop.loop_index = body.add_slot("loop");
    body.add_parameter(loop.target);
    body.resolve(loop.body.statements);
    Scope(this, frame, loop.otherwise.bindings).resolve(loop.otherwise.statements);
    loop.frame_size = own.size;
  }

  void resolve_inner(Capture& capture) {
    Scope scope(this, frame_, capture.body.bindings);
    capture.output_index = scope.add_slot("");
    scope.declare(capture.body.statements);
    scope.read(capture.filtered);
    scope.finish();
  }

  void resolve_inner(With& with) {
    Scope scope(this, frame_, with.body.bindings);
    for (Assignment& assignment : with.assignments) {
      scope.add_parameter(assignment.target);
    }
    scope.resolve(with.body.statements);
  }

  void resolve_inner(Routine& routine) {
    FrameLayout frame{.level = frame_.level + 1};
    Scope scope(this, frame, routine.body.bindings);
    scope.routine_ = &routine;
    for (Routine::Parameter& parameter : routine.parameters) {
      if (scope.indices_.contains(parameter.variable.name.view())) {
        fail_at(parameter.variable.line, "a macro has two parameters of one name");
      }
      scope.add_parameter(parameter.variable);
    }
    for (Routine::Parameter& parameter : routine.parameters) {
      if (parameter.fallback) {
        scope.read(*parameter.fallback);
      }
    }
    scope.resolve(routine.body.statements);
    routine.frame_size = frame.size;
  }

  Scope* outer_;
  FrameLayout& frame_;
  std::vector<Binding>& bindings_;
  Routine* routine_ = nullptr;  // where this is the outermost scope of one
  bool conditional_ = false;
  std::map<std::string_view, int> indices_;
  std::vector<Expression*> uses_;
  std::vector<std::variant<ForLoop*, Capture*, With*, Routine*>> inner_;
};

}  // namespace

int resolve_scopes(Block& root) {
  FrameLayout frame;
  Scope(nullptr, frame, root.bindings).resolve(root.statements);
  return frame.size;
}

}  // namespace sluice::jinja
