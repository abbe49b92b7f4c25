// What chat completions and text completions have alike: a request's options, and a reply that is a list of choices.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/field.h"
#include "server/reply.h"
#include "server/request.h"
#include "server/service.h"

namespace sluice::server {

// All of a request but its input, its length and its log-probabilities.
Request read_choice_options(const Field& body, const ModelCard& card);

// JSON has no infinity, so OpenAI writes the impossible as -9999.
float finite_logprob(float logprob);

// A token's own text or, where that is not whole characters, OpenAI's "bytes:\xe2\x82".
std::string token_label(std::string_view piece);

// An entry for each token that is not reasoning, as chats and responses list them.
Json content_logprobs(std::span<const Scored> scores, const Tokenizer& tokenizer);

class ChoicesWriter : public ReplyWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole_object;
    std::string_view chunk_object;
  };

  ChoicesWriter(Names names, const Field& body, const ModelCard& card);

  Json whole(const Reply& reply) final;
  std::string event(const Event& event, const Reply& reply) final;
  std::string keep_alive(const Reply& reply) final;
  std::string close(const Reply& reply) final;
  std::string failure(const ApiError& error, const Reply& reply) final;

 protected:
  // Each gives a choice without its index and finish reason.
  virtual Json whole_choice(int index, const Answer& answer) = 0;
  virtual Json empty_choice() const = 0;
  // Null where the event has nothing to send yet. An Ending always has.
  virtual Json streamed_choice(const Event& event, const Answer& answer) = 0;

  virtual std::string_view finish_reason(const Ending& ending) const;

  Json chunk(int index, Json choice, const Reply& reply) const;

 private:
  Json envelope(std::string_view object, const Reply& reply) const;

  Names names_;
  std::string model_;
  bool streams_usage_;
  bool streams_progress_;
};

}  // namespace sluice::server
