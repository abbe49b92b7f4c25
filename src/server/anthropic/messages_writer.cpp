#include "server/anthropic/messages_writer.h"

#include <nlohmann/json.hpp>

namespace sluice::server {
namespace {

using Kind = Segment::Kind;

// Clients drop a thinking block that has no signature. Nothing checks it here.
constexpr std::string_view signature = "c2x1aWNl";

std::string typed_event(std::string_view type, const Json& fields = Json::object()) {
  Json data = {{"type", type}};
  data.update(fields);
  return server_sent_event(type, data);
}

std::string delta_event(size_t index, std::string_view type, const char* key, std::string_view text) {
  return typed_event("content_block_delta", {{"index", index}, {"delta", {{"type", type}, {key, text}}}});
}

Json empty_block(const Segment& segment) {
  if (segment.kind == Kind::content) {
    return {{"type", "text"}, {"text", ""}};
  }
  if (segment.kind == Kind::reasoning) {
    return {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
  }
  return {{"type", "tool_use"}, {"id", segment.id}, {"name", segment.name}, {"input", Json::object()}};
}

Json whole_block(const Segment& segment) {
  Json block = empty_block(segment);
  if (segment.kind == Kind::content) {
    block["text"] = segment.text;
  } else if (segment.kind == Kind::reasoning) {
    block.update({{"thinking", segment.text}, {"signature", signature}});
  } else {
    block["input"] = segment.arguments();
  }
  return block;
}

Json stop_fields(const Ending& ending) {
  using Reason = Ending::Reason;
  const char* reason = ending.reason == Reason::stop_string  ? "stop_sequence"
                       : ending.reason == Reason::length     ? "max_tokens"
                       : ending.reason == Reason::tool_calls ? "tool_use"
                                                             : "end_turn";
  return {{"stop_reason", reason},
          {"stop_sequence", ending.reason == Reason::stop_string ? Json(ending.stop_string) : Json()}};
}

// The three counts of input add up to the prompt.
Json usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.completion_tokens}};
}

}  // namespace

Json MessagesWriter::empty_message(const Reply& reply) const {
  return {{"id", "msg_" + reply.id},  {"type", "message"},
          {"role", "assistant"},      {"model", model_},
          {"content", Json::array()}, {"stop_reason", nullptr},
          {"stop_sequence", nullptr}, {"usage", usage_json(reply.usage)}};
}

Json MessagesWriter::whole(const Reply& reply) {
  const Answer& answer = reply.answers.front();
  Json message = empty_message(reply);
  for (const Segment& segment : answer.segments) {
    message["content"].push_back(whole_block(segment));
  }
  message.update(stop_fields(answer.ending.value_or(Ending{})));
  return message;
}

std::string MessagesWriter::open(const Reply& reply) {
  return typed_event("message_start", {{"message", empty_message(reply)}});
}

std::string MessagesWriter::event(const Event& event, const Reply& reply) {
  const auto* piece = std::get_if<AnswerPiece>(&event.what);
  if (piece == nullptr) {
    return {};
  }
  const std::vector<Segment>& segments = reply.answers.front().segments;
  const size_t index = segments.size() - 1;
  std::string bytes;
  if (opened_blocks_ < segments.size()) {
    bytes = close_block(reply);
    bytes += typed_event("content_block_start", {{"index", index}, {"content_block", empty_block(segments.back())}});
    ++opened_blocks_;
  }
  if (piece->kind == AnswerPiece::Kind::content) {
    bytes += delta_event(index, "text_delta", "text", piece->text);
  } else if (piece->kind == AnswerPiece::Kind::reasoning) {
    bytes += delta_event(index, "thinking_delta", "thinking", piece->text);
  } else if (piece->kind == AnswerPiece::Kind::call_arguments) {
    bytes += delta_event(index, "input_json_delta", "partial_json", piece->text);
  }
  return bytes;
}

std::string MessagesWriter::close_block(const Reply& reply) const {
  if (opened_blocks_ == 0) {
    return {};
  }
  const size_t index = opened_blocks_ - 1;
  const bool is_signed = reply.answers.front().segments[index].kind == Kind::reasoning;
  return (is_signed ? delta_event(index, "signature_delta", "signature", signature) : "") +
         typed_event("content_block_stop", {{"index", index}});
}

std::string MessagesWriter::keep_alive(const Reply& /*reply*/) { return typed_event("ping"); }

std::string MessagesWriter::close(const Reply& reply) {
  const Json stop = stop_fields(reply.answers.front().ending.value_or(Ending{}));
  // The input is counted again: a request that was still waiting at `message_start` did not know what the cache held.
  return close_block(reply) + typed_event("message_delta", {{"delta", stop}, {"usage", usage_json(reply.usage)}}) +
         typed_event("message_stop");
}

std::string MessagesWriter::failure(const ApiError& error, const Reply& /*reply*/) {
  return server_sent_event("error", error.to_json(Protocol::anthropic));
}

}  // namespace sluice::server
