// Writes a reply as a response of OpenAI's Responses API, in which each segment is an output item.
#pragma once

#include <string>

#include "server/reply.h"
#include "server/responses/responses_request.h"

namespace sluice::server {

class ResponsesWriter final : public ReplyWriter {
 public:
  ResponsesWriter(ResponseSetting setting, const Tokenizer& tokenizer)
      : setting_(std::move(setting)), tokenizer_(tokenizer) {}

  Json whole(const Reply& reply) override;

  std::string open(const Reply& reply) override;
  std::string event(const Event& event, const Reply& reply) override;
  std::string keep_alive(const Reply& reply) override;
  std::string close(const Reply& reply) override;
  std::string failure(const ApiError& error, const Reply& reply) override;

 private:
  // With its first `items` output items.
  Json response(const Reply& reply, std::string_view status, size_t items) const;
  Json item(const Reply& reply, size_t index) const;
  // Of the content's tokens among Answer::scores[first, end).
  Json logprobs(const Answer& answer, size_t first, size_t end) const;

  // These add to `unsent_`.
  void send(std::string_view type, const Json& fields);
  void send_about_item(const Reply& reply, std::string_view type, Json fields);
  void open_item(const Reply& reply);
  void send_delta(const Reply& reply, const AnswerPiece& piece);
  void close_item(const Reply& reply);

  ResponseSetting setting_;
  const Tokenizer& tokenizer_;
  std::string unsent_;
  int sequence_number_ = 0;
  size_t opened_items_ = 0;
  size_t sent_scores_ = 0;
};

}  // namespace sluice::server
