// Cuts text into words, which no merge may cross, with a tokenizer's regular expressions.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/definition.h"

namespace sluice {

class Splitter {
 public:
  static constexpr size_t step_limit = 32;

  explicit Splitter(const TokenizerDefinition& definition);
  Splitter(Splitter&&) noexcept;
  ~Splitter();

  // Each step cuts up the words of the step before. A run of invalid UTF-8 is a word of its own.
  void split(std::string_view text, FunctionRef<void(std::string_view word)> take) const;

 private:
  struct Step;
  class Pass;

  std::string source_;
  std::vector<Step> steps_;
};

}  // namespace sluice
