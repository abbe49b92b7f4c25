// Takes an answer's tokens apart, as they come, into content, reasoning and tool calls.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace sluice {

struct AnswerPiece {
  // A call is its whole name in one piece, then its arguments in any number, which add up to a JSON object.
  // They are left unfinished where a limit cut the answer short, and are not valid JSON where the model's were not.
  enum class Kind { content, reasoning, call_name, call_arguments };

  Kind kind = Kind::content;
  std::string text;  // valid UTF-8, and not empty
};

// What an answer may hold: its model's format, the request's tools, and where the prompt left off.
struct AnswerShape;

struct AnswerOptions {
  std::shared_ptr<const AnswerShape> shape;  // with none, all is content
  std::vector<std::string> stop_strings;     // looked for in content alone
  bool starts_text = false;                  // the answer stands alone, and does not continue its prompt
};

class AnswerReader {
 public:
  AnswerReader(const Tokenizer& tokenizer, const AnswerOptions& options);
  AnswerReader(AnswerReader&&) noexcept;
  ~AnswerReader();

  // Appends what may now be sent. False once the answer is complete, by a stop token or a stop string.
  bool add(Token token, std::vector<AnswerPiece>& pieces);
  // Appends what was held back, now that no more will come.
  void finish(std::vector<AnswerPiece>& pieces);

  // Whether the last token was part of the reasoning.
  bool is_reasoning() const;
  // The one that ended the answer, if one did.
  std::optional<std::string> stop_string() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice
