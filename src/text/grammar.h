// Which tokens may come next in an answer that must keep to a form, such as a JSON Schema.
#pragma once

#include <memory>
#include <span>

#include "text/tokenizer.h"

namespace sluice {

// Follows one answer.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // Sets the logit of every token that may not come next to minus infinity, those past the tokenizer's included.
  virtual void mask(std::span<float> logits) = 0;
  // `token` is one that `mask` left.
  virtual void accept(Token token) = 0;
};

// A compiled form. Threads may share one.
class Grammar {
 public:
  virtual ~Grammar() = default;

  virtual std::unique_ptr<Constraint> start() const = 0;
};

}  // namespace sluice
