// The evaluator's statements, with its loops and macros.
#include <algorithm>

#include "text/jinja/evaluator.h"
#include "text/jinja/iteration.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace sluice::jinja {

class Evaluator::Macro : public Object {
 public:
  Macro(Evaluator& evaluator, const Routine& routine, Frame& outer)
      : Object(evaluator.budget_, 0), evaluator_(evaluator), routine_(routine), outer_(outer) {}

  std::string_view type_name() const override { return "macro"; }
  Value attribute(const String& name) override { return name.view() == "name" ? routine_.name : Value(); }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return evaluator_.call_macro(routine_, arguments, outer_); }
  void print(StringBuilder& out) override { out.append(fmt::format("<Macro '{}'>", routine_.name.view())); }

 private:
  Evaluator& evaluator_;
  const Routine& routine_;
  Frame& outer_;
};

Evaluator::Frame::Frame(Budget& budget, int size, Frame* outer_frame)
    : charge(budget, 2 * sizeof(Frame) + size * sizeof(Value)), slots(size), outer(outer_frame) {
  budget.spend(size);
}

Value& Evaluator::Frame::operator[](Slot slot) {
  Frame* frame = this;
  for (int hop = 0; hop < slot.frames_out; ++hop) {
    frame = frame->outer;
  }
  return frame->slots[slot.index];
}

String Evaluator::run(const Block& root, int frame_size) {
  try {
    const auto frame = std::make_shared<Frame>(budget_, frame_size, nullptr);
    StringBuilder out(budget_);
    enter(root.bindings, *frame);
    execute(root.statements, *frame, out);
    return out.finish();
  } catch (Fault& fault) {
    fault.line = line_;
    throw;
  }
}

void Evaluator::enter(const std::vector<Binding>& bindings, Frame& frame) {
  budget_.spend(bindings.size());
  for (const Binding& binding : bindings) {
    Value& value = frame.slots[binding.index];
    if (binding.source == Binding::Source::context) {
      const Value* given = context_.find(binding.name);
      value = given != nullptr ? *given : globals_.find(binding.name.view());
    } else {
      value = binding.source == Binding::Source::outer_scope ? frame[binding.outer] : Value();
    }
  }
}

void Evaluator::assign(const Expression& target, Value value, Frame& frame) {
  line_ = target.line;
  if (target.kind == Expression::Kind::variable) {
    frame[target.slot] = std::move(value);
  } else if (target.kind == Expression::Kind::attribute) {
    auto* space = frame[target.operands[0].slot].object_as<Namespace>();
    if (space == nullptr) {
      fail<Fault>("'{:.80}' is not a namespace, so its attributes cannot be set", target.operands[0].name.view());
    }
    space->set(target.name, std::move(value));
  } else {
    const List parts = collect(budget_, value);
    if (parts.size() != target.operands.size()) {
      fail<Fault>("{} values cannot be unpacked into {} variables", parts.size(), target.operands.size());
    }
    for (size_t index = 0; index < parts.size(); ++index) {
      assign(target.operands[index], parts[index], frame);
    }
  }
}

Flow Evaluator::execute(const std::vector<Statement>& statements, Frame& frame, StringBuilder& out) {
  const Descent descent(budget_);
  for (const Statement& statement : statements) {
    budget_.spend();
    const Flow flow = std::visit([&](const auto& node) { return execute(node, frame, out); }, statement.node);
    if (flow != Flow::onward) {
      return flow;
    }
  }
  return Flow::onward;
}

Flow Evaluator::execute(const Print& print, Frame& frame, StringBuilder& out) {
  line_ = print.value.line;
  append_str(out, evaluate(print.value, frame));
  return Flow::onward;
}

Flow Evaluator::execute(const Assignment& assignment, Frame& frame, StringBuilder& /*out*/) {
  assign(assignment.target, evaluate(assignment.value, frame), frame);
  return Flow::onward;
}

Flow Evaluator::execute(const Choice& choice, Frame& frame, StringBuilder& out) {
  for (const Branch& branch : choice.branches) {
    if (evaluate(branch.condition, frame).truthy()) {
      return execute(branch.statements, frame, out);
    }
  }
  return Flow::onward;
}

Flow Evaluator::execute(const Capture& capture, Frame& frame, StringBuilder& out) {
  StringBuilder captured(budget_);
  enter(capture.body.bindings, frame);
  if (const Flow flow = execute(capture.body.statements, frame, captured); flow != Flow::onward) {
    return flow;
  }
  frame.slots[capture.output_index] = captured.finish();
  Value filtered = evaluate(capture.filtered, frame);
  if (capture.target) {
    assign(*capture.target, std::move(filtered), frame);
  } else {
    out.append(filtered.require_string());
  }
  return Flow::onward;
}

Flow Evaluator::execute(const With& with, Frame& frame, StringBuilder& out) {
  enter(with.body.bindings, frame);
  for (const Assignment& assignment : with.assignments) {
    execute(assignment, frame, out);
  }
  return execute(with.body.statements, frame, out);
}

Flow Evaluator::execute(const ForLoop& loop, Frame& frame, StringBuilder& out) {
  const Value items = evaluate(loop.items, frame);
  if (!loop.recursive) {
    return run_loop(loop, items, 0, frame, out);
  }
  append_str(out, run_recursive_loop(loop, items, 0, frame));
  return Flow::onward;
}

Cursor Evaluator::items_of(const ForLoop& loop, const Value& items, Frame& frame) {
  line_ = loop.items.line;
  Cursor all = iterate(budget_, items);
  if (!loop.only_if) {
    return all;
  }
  enter(loop.only_if->bindings, frame);
  return [this, &frame, &only_if = *loop.only_if, all = std::move(all)]() -> std::optional<Value> {
    const Descent descent(budget_);
    while (std::optional<Value> item = all()) {
      assign(only_if.target, *item, frame);
      if (evaluate(only_if.condition, frame).truthy()) {
        return item;
      }
    }
    return std::nullopt;
  };
}

Flow Evaluator::run_loop(const ForLoop& loop, const Value& items, int depth0, Frame& frame, StringBuilder& out) {
  const Descent descent(budget_);
  Loop::Recursion recursion;
  if (loop.recursive) {
    recursion = [&, depth0](const Value& inner) { return run_recursive_loop(loop, inner, depth0 + 1, *frame.outer); };
  }
  const auto state = std::make_shared<Loop>(budget_, items_of(loop, items, frame), depth0, std::move(recursion));
  // As in Jinja2, a pass that ends in `break` or `continue` does not keep the `else` from running.
  bool completed_a_pass = false;
  {
    const std::unique_ptr<Loop, decltype([](Loop* ended) { ended->close(); })> closer(state.get());
    Flow flow = Flow::onward;
    for (const Value* item = nullptr; flow != Flow::break_loop && (item = state->advance()) != nullptr;) {
      enter(loop.body.bindings, frame);
      frame.slots[loop.loop_index] = Value(state);
      assign(loop.target, *item, frame);
      flow = execute(loop.body.statements, frame, out);
      completed_a_pass = completed_a_pass || flow == Flow::onward;
      line_ = loop.items.line;
    }
  }
  if (completed_a_pass) {
    return Flow::onward;
  }
  enter(loop.otherwise.bindings, frame);
  return execute(loop.otherwise.statements, frame, out);
}

Value Evaluator::run_recursive_loop(const ForLoop& loop, const Value& items, int depth0, Frame& outer) {
  const auto frame = std::make_shared<Frame>(budget_, loop.frame_size, &outer);
  StringBuilder out(budget_);
  run_loop(loop, items, depth0, *frame, out);
  return out.finish();
}

Flow Evaluator::execute(const MacroDefinition& macro, Frame& frame, StringBuilder& /*out*/) {
  assign(macro.target, make_macro(macro.routine, frame), frame);
  return Flow::onward;
}

Flow Evaluator::execute(const CallBlock& block, Frame& frame, StringBuilder& out) {
  line_ = block.call.line;
  out.append(apply(block.call, frame, make_macro(block.caller, frame)).require_string());
  return Flow::onward;
}

Value Evaluator::make_macro(const Routine& routine, Frame& frame) {
  for (Frame* around = &frame; around != nullptr && !around->kept; around = around->outer) {
    around->kept = true;
    kept_frames_.push_back(around->shared_from_this());
  }
  return Value(std::make_shared<Macro>(*this, routine, frame));
}

// The arguments that match no parameter.
void Evaluator::bind_surplus(const Routine& routine, const Arguments& arguments, Frame& frame) {
  const size_t filled = std::min(arguments.positional.size(), routine.parameters.size());
  const auto open = std::span(routine.parameters).subspan(filled);
  Dict named(budget_);
  for (const auto& [name, value] : arguments.named) {
    budget_.spend(open.size());
    if (routine.caller_index && name.string()->view() == "caller") {
      frame.slots[*routine.caller_index] = value;
    } else if (std::ranges::none_of(
                   open, [&](const auto& parameter) { return equal(budget_, parameter.variable.name, name); })) {
      named.set(name, value);
    }
  }
  if (routine.kwargs_index) {
    frame.slots[*routine.kwargs_index] = std::move(named);
  } else if (!named.empty()) {
    fail<Fault>("the macro '{:.80}' takes no argument '{:.80}'", routine.name.view(),
                named.begin()->first.string()->view());
  }
  if (routine.varargs_index) {
    frame.slots[*routine.varargs_index] = arguments.after(budget_, filled).positional;
  } else if (filled < arguments.positional.size()) {
    fail<Fault>("the macro '{:.80}' takes at most {} arguments", routine.name.view(), routine.parameters.size());
  }
}

void Evaluator::bind_parameters(const Routine& routine, const Arguments& arguments, Frame& frame) {
  // Defaults come last, because one may read any other parameter.
  std::vector<const Routine::Parameter*> missing;
  for (size_t index = 0; index < routine.parameters.size(); ++index) {
    const Routine::Parameter& parameter = routine.parameters[index];
    const Value* given = index < arguments.positional.size() ? &arguments.positional[index]
                                                             : arguments.named.find(parameter.variable.name);
    if (given != nullptr) {
      frame[parameter.variable.slot] = *given;
    } else if (parameter.fallback) {
      missing.push_back(&parameter);
    }
  }
  for (const Routine::Parameter* parameter : missing) {
    frame[parameter->variable.slot] = evaluate(*parameter->fallback, frame);
  }
}

Value Evaluator::call_macro(const Routine& routine, const Arguments& arguments, Frame& outer) {
  const Descent descent(budget_);
  const int calling_line = line_;
  const auto frame = std::make_shared<Frame>(budget_, routine.frame_size, &outer);
  enter(routine.body.bindings, *frame);
  bind_surplus(routine, arguments, *frame);
  bind_parameters(routine, arguments, *frame);
  StringBuilder out(budget_);
  execute(routine.body.statements, *frame, out);
  line_ = calling_line;
  return out.finish();
}

}  // namespace sluice::jinja
