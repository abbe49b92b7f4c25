// Compiles forms into grammars with xgrammar.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/grammar.h"

namespace sluice {

struct GrammarRequest {
  std::string form;            // a format of xgrammar's structural tags, as JSON
  std::string text_so_far;     // that the prompt holds of it
  std::vector<Token> markers;  // those of the compiler's that the answer may hold, in increasing order
};

// Threads may share one.
class GrammarCompiler {
 public:
  static uint64_t memory_bytes(int vocabulary);

  // The tokenizer must outlive it and its grammars. A grammar sees each of `markers` as its spelling, and no other
  // control token.
  GrammarCompiler(const Tokenizer& tokenizer, std::vector<Token> markers);
  ~GrammarCompiler();

  // Fails with ChatRequestError.
  std::shared_ptr<const Grammar> compile(const GrammarRequest& request) const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

// Fails with ChatRequestError where a form, or the start of one, is too large.
void check_form_size(size_t bytes);

// Why xgrammar would refuse `schema` or skip a part of it, where it says so.
std::optional<std::string> objection_to(const Json& schema);

}  // namespace sluice
