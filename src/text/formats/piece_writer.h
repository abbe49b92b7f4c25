// Makes the pieces of an answer from parsed bytes: whole characters, no stop string, and no white space of the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/answer_reader.h"
#include "text/text_stream.h"

namespace sluice {

class PieceWriter {
 public:
  // `trims_before_calls`: white space between content and a call is the format's, so it waits for what follows it.
  PieceWriter(std::vector<std::string> stop_strings, bool trims_before_calls);

  void write(AnswerPiece::Kind kind, std::string_view bytes);
  // Drops the white space on both sides of this point.
  void trim();
  void finish();

  void move_to(std::vector<AnswerPiece>& pieces);
  // Empty while none has been met. Nothing is written after one.
  const std::string& stop_string() const { return content_.stop_string(); }

 private:
  void send(AnswerPiece::Kind kind, std::string_view bytes);
  void append(std::string text);
  TextStream& stream() { return kind_ == AnswerPiece::Kind::content ? content_ : others_; }

  bool trims_before_calls_;
  TextStream content_;
  TextStream others_;
  AnswerPiece::Kind kind_ = AnswerPiece::Kind::content;  // of what was sent last
  std::string space_;                                    // held back from the end of that
  bool skips_space_ = false;
  std::vector<AnswerPiece> pieces_;
};

}  // namespace sluice
