// A Jinja template that renders as Python's Jinja2 does under transformers' settings. Failures are those of fault.h.
#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/value.h"

namespace sluice::jinja {

struct Block;

// Immutable, so threads may share one.
class Template {
 public:
  explicit Template(std::string_view source);

  // `budget` must outlive `variables` and the result.
  String render(Budget& budget, const Dict& variables) const;

 private:
  std::shared_ptr<const Block> root_;
  int frame_size_ = 0;
};

}  // namespace sluice::jinja
