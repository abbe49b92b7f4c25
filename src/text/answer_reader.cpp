#include "text/answer_reader.h"

#include <algorithm>
#include <utility>

#include "text/formats/answer_parser.h"

namespace sluice {

class AnswerReader::Parts {
 public:
  Parts(const Tokenizer& tokenizer, const AnswerOptions& options)
      : tokenizer_(tokenizer),
        shape_(options.shape ? options.shape : std::make_shared<AnswerShape>()),
        writer_(options.stop_strings, shape_->calls != nullptr && !shape_->calls->lead.empty()),
        parser_(*shape_, writer_),
        drops_space_(options.starts_text && shape_->start != AnswerStart::in_content && tokenizer.prefixes_space()) {}

  bool add(Token token, std::vector<AnswerPiece>& pieces) {
    if (std::ranges::binary_search(tokenizer_.stop_tokens(), token)) {
      was_reasoning_ = false;
      has_stop_token_ = true;
      return false;
    }
    const bool is_hidden = tokenizer_.is_control(token) && !std::ranges::binary_search(shape_->markers, token);
    std::string_view piece = is_hidden ? "" : tokenizer_.piece(token);
    if (std::exchange(drops_space_, false) && piece.starts_with(' ')) {
      piece.remove_prefix(1);
    }
    was_reasoning_ = parser_.is_reasoning();
    parser_.add(piece);
    was_reasoning_ = was_reasoning_ || parser_.is_reasoning();
    writer_.move_to(pieces);
    return stop_string().empty();
  }

  void finish(std::vector<AnswerPiece>& pieces) {
    parser_.finish(has_stop_token_);
    writer_.move_to(pieces);
  }

  bool was_reasoning() const { return was_reasoning_; }
  const std::string& stop_string() const { return writer_.stop_string(); }

 private:
  const Tokenizer& tokenizer_;
  std::shared_ptr<const AnswerShape> shape_;
  PieceWriter writer_;
  AnswerParser parser_;
  bool drops_space_;
  bool was_reasoning_ = false;
  bool has_stop_token_ = false;
};

AnswerReader::AnswerReader(const Tokenizer& tokenizer, const AnswerOptions& options)
    : parts_(std::make_unique<Parts>(tokenizer, options)) {}
AnswerReader::AnswerReader(AnswerReader&&) noexcept = default;
AnswerReader::~AnswerReader() = default;

bool AnswerReader::add(Token token, std::vector<AnswerPiece>& pieces) { return parts_->add(token, pieces); }

void AnswerReader::finish(std::vector<AnswerPiece>& pieces) { parts_->finish(pieces); }

bool AnswerReader::is_reasoning() const { return parts_->was_reasoning(); }

std::optional<std::string> AnswerReader::stop_string() const {
  return parts_->stop_string().empty() ? std::nullopt : std::optional(parts_->stop_string());
}

}  // namespace sluice
