#include "server/responses/responses_writer.h"

#include <ctime>
#include <utility>

#include "server/openai/choices.h"

namespace sluice::server {
namespace {

using Kind = Segment::Kind;

bool is_cut_short(const Answer& answer) { return answer.ending && answer.ending->reason == Ending::Reason::length; }

std::string item_id(const Reply& reply, size_t index) {
  const Kind kind = reply.answers.front().segments[index].kind;
  const char* prefix = kind == Kind::content ? "msg" : kind == Kind::reasoning ? "rs" : "fc";
  return fmt::format("{}_{}{}", prefix, reply.id, index);
}

// Where the model ignored the parameter, the tool gets what it did write, and can say what is wrong with it.
std::string custom_input(const Segment& call) {
  const Json input = call.arguments().value(custom_input_parameter, Json());
  return input.is_string() ? input.get<std::string>() : call.text;
}

Json call_fields(const Segment& call, const ToolName& tool) {
  Json fields = tool.is_custom ? Json{{"type", "custom_tool_call"}, {"input", custom_input(call)}}
                               : Json{{"type", "function_call"}, {"arguments", call.text}};
  fields.update({{"call_id", call.id}, {"name", tool.name}});
  if (!tool.space.empty()) {
    fields["namespace"] = tool.space;
  }
  return fields;
}

Json text_part(Kind kind, const std::string& text, Json logprobs) {
  if (kind == Kind::reasoning) {
    return {{"type", "reasoning_text"}, {"text", text}};
  }
  return {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}, {"logprobs", std::move(logprobs)}};
}

Json usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

}  // namespace

Json ResponsesWriter::logprobs(const Answer& answer, size_t first, size_t end) const {
  return content_logprobs(std::span(answer.scores).subspan(first, end - first), tokenizer_);
}

Json ResponsesWriter::item(const Reply& reply, size_t index) const {
  const Answer& answer = reply.answers.front();
  const Segment& segment = answer.segments[index];
  const bool is_whole = index + 1 < answer.segments.size() || (answer.ending && !is_cut_short(answer));
  Json item = {{"id", item_id(reply, index)}, {"status", is_whole ? "completed" : "incomplete"}};
  if (segment.kind == Kind::call) {
    item.update(call_fields(segment, setting_.toolbox.find(segment.name)));
    return item;
  }
  item.update(segment.kind == Kind::content ? Json{{"type", "message"}, {"role", "assistant"}}
                                            : Json{{"type", "reasoning"}, {"summary", Json::array()}});
  const size_t first_score = index == 0 ? 0 : answer.segments[index - 1].scores_end;
  item["content"].push_back(text_part(segment.kind, segment.text, logprobs(answer, first_score, segment.scores_end)));
  return item;
}

Json ResponsesWriter::response(const Reply& reply, std::string_view status, size_t items) const {
  Json response = {{"id", "resp_" + reply.id}, {"object", "response"}, {"created_at", reply.created_at},
                   {"status", status},         {"error", nullptr},     {"incomplete_details", nullptr},
                   {"output", Json::array()}};
  for (size_t index = 0; index < items; ++index) {
    response["output"].push_back(item(reply, index));
  }
  response.update(parse_json(setting_.echoed, "the request"));
  return response;
}

Json ResponsesWriter::whole(const Reply& reply) {
  const Answer& answer = reply.answers.front();
  Json whole = response(reply, is_cut_short(answer) ? "incomplete" : "completed", answer.segments.size());
  if (is_cut_short(answer)) {
    whole["incomplete_details"] = {{"reason", "max_output_tokens"}};
  } else {
    whole["completed_at"] = std::time(nullptr);
  }
  whole["usage"] = usage_json(reply.usage);
  return whole;
}

void ResponsesWriter::send(std::string_view type, const Json& fields) {
  Json data = {{"type", fmt::format("response.{}", type)}, {"sequence_number", sequence_number_++}};
  data.update(fields);
  unsent_ += server_sent_event(data["type"].get_ref<const std::string&>(), data);
}

void ResponsesWriter::send_about_item(const Reply& reply, std::string_view type, Json fields) {
  const size_t index = opened_items_ - 1;
  fields.update({{"item_id", item_id(reply, index)}, {"output_index", index}});
  if (reply.answers.front().segments[index].kind != Kind::call) {
    fields["content_index"] = 0;
  }
  send(type, fields);
}

void ResponsesWriter::open_item(const Reply& reply) {
  const size_t index = opened_items_++;
  const Kind kind = reply.answers.front().segments[index].kind;
  Json empty = item(reply, index);
  empty["status"] = "in_progress";
  if (kind != Kind::call) {
    empty["content"].clear();
  }
  send("output_item.added", {{"output_index", index}, {"item", std::move(empty)}});
  if (kind != Kind::call) {
    send_about_item(reply, "content_part.added", {{"part", text_part(kind, "", Json::array())}});
  }
}

// A custom tool's input is sent when its item closes: until then it is half of a JSON string.
void ResponsesWriter::send_delta(const Reply& reply, const AnswerPiece& piece) {
  const Answer& answer = reply.answers.front();
  const Segment& segment = answer.segments.back();
  const size_t first_score = std::exchange(sent_scores_, segment.scores_end);
  if (piece.kind == AnswerPiece::Kind::content) {
    send_about_item(reply, "output_text.delta",
                    {{"delta", piece.text}, {"logprobs", logprobs(answer, first_score, sent_scores_)}});
  } else if (piece.kind == AnswerPiece::Kind::reasoning) {
    send_about_item(reply, "reasoning_text.delta", {{"delta", piece.text}});
  } else if (piece.kind == AnswerPiece::Kind::call_arguments && !setting_.toolbox.find(segment.name).is_custom) {
    send_about_item(reply, "function_call_arguments.delta", {{"delta", piece.text}});
  }
}

void ResponsesWriter::close_item(const Reply& reply) {
  if (opened_items_ == 0) {
    return;
  }
  Json done = item(reply, opened_items_ - 1);
  if (done["type"] == "function_call") {
    send_about_item(reply, "function_call_arguments.done", {{"name", done["name"]}, {"arguments", done["arguments"]}});
  } else if (done["type"] == "custom_tool_call") {
    send_about_item(reply, "custom_tool_call_input.delta", {{"delta", done["input"]}});
    send_about_item(reply, "custom_tool_call_input.done", {{"input", done["input"]}});
  } else {
    const Json& part = done["content"].front();
    if (done["type"] == "message") {
      send_about_item(reply, "output_text.done", {{"text", part["text"]}, {"logprobs", part["logprobs"]}});
    } else {
      send_about_item(reply, "reasoning_text.done", {{"text", part["text"]}});
    }
    send_about_item(reply, "content_part.done", {{"part", part}});
  }
  send("output_item.done", {{"output_index", opened_items_ - 1}, {"item", std::move(done)}});
}

std::string ResponsesWriter::open(const Reply& reply) {
  send("created", {{"response", response(reply, "in_progress", 0)}});
  return keep_alive(reply);
}

std::string ResponsesWriter::event(const Event& event, const Reply& reply) {
  if (const auto* piece = std::get_if<AnswerPiece>(&event.what)) {
    if (opened_items_ < reply.answers.front().segments.size()) {
      close_item(reply);
      open_item(reply);
    }
    send_delta(reply, *piece);
  }
  return std::exchange(unsent_, {});
}

// A real event, since a comment does not reset Codex's idle timer. It holds the open item too, as far as it has come,
// so that a client may take it for its new snapshot.
std::string ResponsesWriter::keep_alive(const Reply& reply) {
  Json so_far = response(reply, "in_progress", opened_items_);
  if (opened_items_ > 0) {
    so_far["output"].back()["status"] = "in_progress";
  }
  send("in_progress", {{"response", std::move(so_far)}});
  return std::exchange(unsent_, {});
}

std::string ResponsesWriter::close(const Reply& reply) {
  close_item(reply);
  send(is_cut_short(reply.answers.front()) ? "incomplete" : "completed", {{"response", whole(reply)}});
  return std::exchange(unsent_, {});
}

std::string ResponsesWriter::failure(const ApiError& error, const Reply& reply) {
  const Json code = error.to_json(Protocol::openai)["error"]["code"];
  Json failed = response(reply, "failed", opened_items_);
  failed["error"] = {{"code", code.is_null() ? Json("server_error") : code}, {"message", error.what()}};
  send("failed", {{"response", std::move(failed)}});
  return std::exchange(unsent_, {});
}

}  // namespace sluice::server
