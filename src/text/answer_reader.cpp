#include "text/answer_reader.h"

#include <algorithm>
#include <utility>

#include "text/text_stream.h"

namespace sluice {

class AnswerReader::Parts {
 public:
  Parts(const Tokenizer& tokenizer, const AnswerOptions& options)
      : tokenizer_(tokenizer),
        content_(options.stop_strings),
        drops_space_(options.starts_text && tokenizer.prefixes_space()) {}

  bool add(Token token, std::vector<AnswerPiece>& pieces) {
    if (std::ranges::binary_search(tokenizer_.stop_tokens(), token)) {
      return false;
    }
    std::string_view piece = tokenizer_.is_control(token) ? "" : tokenizer_.piece(token);
    if (std::exchange(drops_space_, false) && piece.starts_with(' ')) {
      piece.remove_prefix(1);
    }
    send(content_.push(piece), pieces);
    return !content_.stopped();
  }

  void finish(std::vector<AnswerPiece>& pieces) { send(content_.finish(), pieces); }

  const TextStream& content() const { return content_; }

 private:
  static void send(std::string text, std::vector<AnswerPiece>& pieces) {
    if (!text.empty()) {
      pieces.push_back({AnswerPiece::Kind::content, std::move(text)});
    }
  }

  const Tokenizer& tokenizer_;
  TextStream content_;
  bool drops_space_;
};

AnswerReader::AnswerReader(const Tokenizer& tokenizer, const AnswerOptions& options)
    : parts_(std::make_unique<Parts>(tokenizer, options)) {}
AnswerReader::AnswerReader(AnswerReader&&) noexcept = default;
AnswerReader::~AnswerReader() = default;

bool AnswerReader::add(Token token, std::vector<AnswerPiece>& pieces) { return parts_->add(token, pieces); }

void AnswerReader::finish(std::vector<AnswerPiece>& pieces) { parts_->finish(pieces); }

bool AnswerReader::is_reasoning() const { return false; }

std::optional<std::string> AnswerReader::stop_string() const {
  return parts_->content().stopped() ? std::optional(parts_->content().stop_string()) : std::nullopt;
}

}  // namespace sluice
