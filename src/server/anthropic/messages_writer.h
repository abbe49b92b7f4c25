// Writes a reply as a message of Anthropic's API, in which each segment is a content block.
#pragma once

#include <string>

#include "server/reply.h"

namespace sluice::server {

class MessagesWriter final : public ReplyWriter {
 public:
  explicit MessagesWriter(std::string model) : model_(std::move(model)) {}

  Json whole(const Reply& reply) override;

  std::string open(const Reply& reply) override;
  std::string event(const Event& event, const Reply& reply) override;
  std::string keep_alive(const Reply& reply) override;
  std::string close(const Reply& reply) override;
  std::string failure(const ApiError& error, const Reply& reply) override;

 private:
  Json empty_message(const Reply& reply) const;
  // Nothing before the first block.
  std::string close_block(const Reply& reply) const;

  std::string model_;
  size_t opened_blocks_ = 0;
};

}  // namespace sluice::server
