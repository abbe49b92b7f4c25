#include "text/formats/answer_parser.h"

namespace sluice {

using Kind = AnswerPiece::Kind;

void AnswerParser::Markers::add(std::string_view spelling, Meaning meaning) {
  if (!spelling.empty()) {
    spellings.push_back(spelling);
    meanings.push_back(meaning);
  }
}

AnswerParser::AnswerParser(const AnswerShape& shape, PieceWriter& writer)
    : shape_(shape),
      writer_(writer),
      state_(shape.start == AnswerStart::in_reasoning ? State::reasoning
             : shape.start == AnswerStart::in_content ? State::content
                                                      : State::start),
      may_reason_(shape.start == AnswerStart::before_reasoning) {
  Markers anywhere;
  if (shape.reasoning != nullptr) {
    anywhere.add(shape.reasoning->recurs ? shape.reasoning->open : "", Meaning::reasoning);
    for (const std::string_view marker : shape.reasoning->framing) {
      anywhere.add(marker, Meaning::framing);
    }
  }
  if (shape.calls != nullptr) {
    for (const std::string_view marker : shape.calls->openings()) {
      anywhere.add(marker, Meaning::calls);
    }
    anywhere.add(shape.has_grammar ? shape.calls->bare_opening : "", Meaning::calls);
  }
  in_content_ = shape.content_is_json ? Markers() : anywhere;
  at_start_ = anywhere;
  if (shape.calls != nullptr && !shape.has_grammar && !shape.calls->bare_opening.empty()) {
    // Whether JSON is a call is seen only at its name.
    at_start_.add(shape.calls->is_enveloped() ? "{" : shape.calls->bare_opening, Meaning::calls);
    at_start_.add(shape.calls->is_list ? "[ {" : "", Meaning::calls);
  }
  if (shape.calls != nullptr && !shape.has_grammar && shape.calls->takes_python_list) {
    at_start_.add("[", Meaning::python_list);
  }
  // A grammar leaves reasoning free, so a call that began there would escape it. Both markers must come, since a model
  // may well speak of the first.
  if (shape.calls != nullptr && !shape.has_grammar && shape.calls->ends_reasoning) {
    call_in_reasoning_ = std::string(shape.calls->section_open) + std::string(shape.calls->call_open);
  }
  if (shape.start == AnswerStart::in_reasoning || shape.start == AnswerStart::after_reasoning) {
    writer_.trim();
  }
}

void AnswerParser::add(std::string_view bytes) {
  unread_.append(bytes);
  while (!unread_.rest().empty() && step()) {
  }
}

void AnswerParser::finish(bool by_model) {
  unread_.end();
  add("");
  if (calls_) {
    calls_->finish(by_model);
    calls_.reset();
  }
  writer_.finish();
}

bool AnswerParser::step() {
  if (calls_) {
    if (calls_->parse()) {
      calls_.reset();
    }
    return !calls_;
  }
  return state_ == State::start ? read_start() : state_ == State::reasoning ? read_reasoning() : read_content();
}

// Before the first byte of content.
bool AnswerParser::read_start() {
  const size_t begin = unread_.past_space(0);
  const Sighting open = may_reason_ && shape_.reasoning ? unread_.find({shape_.reasoning->open}, begin) : Sighting();
  const Sighting marker = unread_.find(at_start_.spellings, begin);
  if (open.is_unsure || marker.is_unsure) {
    return false;
  }
  if (open) {
    follow(Meaning::reasoning, open.end);
  } else if (marker) {
    follow(at_start_.meanings[marker.which], marker.end);
  } else {
    state_ = State::content;
  }
  return true;
}

bool AnswerParser::read_reasoning() {
  const std::string_view close = shape_.reasoning->close;
  const Sighting end = unread_.find({close, call_in_reasoning_});
  if (end) {
    unread_.take(end.which == 0 ? end.end : 0);
    writer_.trim();
    state_ = State::start;
  } else if (!end.is_unsure) {
    writer_.write(Kind::reasoning, unread_.take(call_in_reasoning_.empty() ? unread_.rest().find(close[0], 1) : 1));
  }
  return !end.is_unsure;
}

bool AnswerParser::read_content() {
  size_t begin = 0;
  Sighting marker;
  while (begin < unread_.rest().size() && !(marker = unread_.find(in_content_.spellings, begin)) && !marker.is_unsure) {
    ++begin;
  }
  writer_.write(Kind::content, unread_.take(begin));
  if (marker) {
    follow(in_content_.meanings[marker.which], marker.end - begin);
  }
  return !marker.is_unsure;
}

// The marker ends at `end`, after nothing but white space.
void AnswerParser::follow(Meaning meaning, size_t end) {
  if (meaning == Meaning::calls || meaning == Meaning::python_list) {
    // It reads the marker itself, to give it back if no call follows.
    calls_.emplace(shape_, meaning == Meaning::calls ? *shape_.calls : python_call_format(), unread_, writer_);
    state_ = State::content;
    return;
  }
  unread_.take(end);
  if (meaning == Meaning::reasoning) {
    writer_.trim();
    may_reason_ = false;
    state_ = State::reasoning;
  }
}

}  // namespace sluice
