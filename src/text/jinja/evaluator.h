// Runs a parsed template once. Expressions are in evaluate.cpp, and statements in execute.cpp.
#pragma once

#include <memory>
#include <vector>

#include "text/jinja/globals.h"
#include "text/jinja/syntax.h"

namespace sluice::jinja {

class Evaluator {
 public:
  Evaluator(Budget& budget, const Dict& context) : budget_(budget), context_(context), globals_(budget) {}

  // A Fault that leaves here has its line.
  String run(const Block& root, int frame_size);

 private:
  class Macro;

  struct Frame : std::enable_shared_from_this<Frame> {
    Frame(Budget& budget, int size, Frame* outer_frame);

    Value& operator[](Slot slot);

    Charge charge;
    std::vector<Value> slots;
    Frame* outer;  // around the definition, not the call
    bool kept = false;
  };

  Value evaluate(const Expression& expression, Frame& frame);
  Value evaluate_kind(const Expression& expression, Frame& frame);
  Value make_list(const Expression& expression, Frame& frame);
  Value make_dict(const Expression& expression, Frame& frame);
  Value look_up(const Expression& expression, Frame& frame);
  Value slice(const Expression& expression, Frame& frame);
  Value apply(const Expression& expression, Frame& frame, const Value& caller = {});
  void add_arguments(const Expression& call, Frame& frame, Arguments& arguments);
  Value do_arithmetic(const Expression& expression, Frame& frame);
  Value concatenate(const Expression& expression, Frame& frame);
  Value compare_chain(const Expression& expression, Frame& frame);
  Value choose(const Expression& expression, Frame& frame);

  void enter(const std::vector<Binding>& bindings, Frame& frame);
  void assign(const Expression& target, Value value, Frame& frame);
  Flow execute(const std::vector<Statement>& statements, Frame& frame, StringBuilder& out);
  Flow execute(const Print& print, Frame& frame, StringBuilder& out);
  Flow execute(const Assignment& assignment, Frame& frame, StringBuilder& out);
  Flow execute(const Choice& choice, Frame& frame, StringBuilder& out);
  Flow execute(const ForLoop& loop, Frame& frame, StringBuilder& out);
  Flow execute(const Capture& capture, Frame& frame, StringBuilder& out);
  Flow execute(const With& with, Frame& frame, StringBuilder& out);
  Flow execute(const MacroDefinition& macro, Frame& frame, StringBuilder& out);
  Flow execute(const CallBlock& block, Frame& frame, StringBuilder& out);
  static Flow execute(Flow jump, Frame& /*frame*/, StringBuilder& /*out*/) { return jump; }

  Cursor items_of(const ForLoop& loop, const Value& items, Frame& frame);
  Flow run_loop(const ForLoop& loop, const Value& items, int depth0, Frame& frame, StringBuilder& out);
  Value run_recursive_loop(const ForLoop& loop, const Value& items, int depth0, Frame& outer);

  Value make_macro(const Routine& routine, Frame& frame);
  void bind_parameters(const Routine& routine, const Arguments& arguments, Frame& frame);
  void bind_surplus(const Routine& routine, const Arguments& arguments, Frame& frame);
  Value call_macro(const Routine& routine, const Arguments& arguments, Frame& outer);

  Budget& budget_;
  const Dict& context_;
  Globals globals_;
  // The frames that macros were defined in. A macro only points at its frame, which holds the macro in turn.
  std::vector<std::shared_ptr<Frame>> kept_frames_;
  int line_ = 1;
};

}  // namespace sluice::jinja
