#include "text/formats/piece_writer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "text/formats/unread.h"

namespace sluice {

using Kind = AnswerPiece::Kind;

PieceWriter::PieceWriter(std::vector<std::string> stop_strings, bool trims_before_calls)
    : trims_before_calls_(trims_before_calls), content_(std::move(stop_strings)) {}

void PieceWriter::write(Kind kind, std::string_view bytes) {
  if (kind == Kind::call_name) {
    trim();
    TextStream name;
    const std::string start = name.push(bytes);
    send(kind, start + name.finish());
    return;
  }
  if (kind == Kind::call_arguments) {
    send(kind, bytes);
    return;
  }
  if (skips_space_) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(white_space), bytes.size()));
    skips_space_ = bytes.empty();
  }
  const bool holds_space = kind == Kind::reasoning || trims_before_calls_;
  const size_t solid_bytes = holds_space ? bytes.find_last_not_of(white_space) + 1 : bytes.size();
  if (solid_bytes > 0) {
    send(kind, std::exchange(space_, {}));
    send(kind, bytes.substr(0, solid_bytes));
  }
  space_ += bytes.substr(solid_bytes);
}

void PieceWriter::trim() {
  space_.clear();
  skips_space_ = true;
}

void PieceWriter::finish() {
  if (kind_ == Kind::content) {
    send(kind_, std::exchange(space_, {}));
  }
  append(stream().finish());
}

void PieceWriter::move_to(std::vector<AnswerPiece>& pieces) {
  std::ranges::move(pieces_, std::back_inserter(pieces));
  pieces_.clear();
}

void PieceWriter::send(Kind kind, std::string_view bytes) {
  if (bytes.empty() || content_.stopped()) {
    return;
  }
  if (kind != kind_) {
    append(stream().finish());
    kind_ = kind;
  }
  append(stream().push(bytes));
}

void PieceWriter::append(std::string text) {
  if (!pieces_.empty() && pieces_.back().kind == kind_ && kind_ != Kind::call_name) {
    pieces_.back().text += text;
  } else if (!text.empty()) {
    pieces_.push_back({kind_, std::move(text)});
  }
}

}  // namespace sluice
