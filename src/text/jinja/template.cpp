#include "text/jinja/template.h"

#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"
#include "text/jinja/scopes.h"

namespace sluice::jinja {

Template::Template(std::string_view source) {
  auto root = std::make_shared<Block>(parse(source));
  frame_size_ = resolve_scopes(*root);
  root_ = std::move(root);
}

String Template::render(Budget& budget, const Dict& variables) const {
  return Evaluator(budget, variables).run(*root_, frame_size_);
}

}  // namespace sluice::jinja
