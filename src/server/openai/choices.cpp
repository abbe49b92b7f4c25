#include "server/openai/choices.h"

#include <algorithm>

#include <fmt/format.h>

#include "server/request_fields.h"
#include "text/text_stream.h"

namespace sluice::server {
namespace {

// Other servers' ways to constrain an answer. To pass over one as unknown would give a free answer in its place.
void refuse_foreign_constraints(const Field& body) {
  for (const char* name : {"grammar", "json_schema", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
                           "structured_outputs"}) {
    const Field field = body[name];
    if (field.is_text() ? !field.text().value_or("").empty() : field && !field.json().empty()) {
      field.refuse("cannot be enforced. Give a JSON Schema in `response_format`.");
    }
  }
}

Json usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

Json numbered(int index, Json choice) {
  Json result = {{"index", index}};
  for (const auto& [key, value] : choice.items()) {
    result[key] = std::move(value);
  }
  result["finish_reason"] = nullptr;
  return result;
}

}  // namespace

Request read_choice_options(const Field& body, const ModelCard& card) {
  refuse_foreign_constraints(body);
  return {.answers = static_cast<int>(body["n"].integer(1, choice_limit).value_or(1)),
          .sampling = read_sampling(body, card.vocabulary),
          .max_tokens = read_max_tokens(body["n_predict"]),  // llama.cpp's name, which OpenAI's overrule
          .stop_strings = read_stop_strings(body["stop"]),
          .streams = body["stream"].flag().value_or(false)};
}

float finite_logprob(float logprob) { return std::max(logprob, -9999.0F); }

std::string token_label(std::string_view piece) {
  if (TextStream().push(piece) == piece) {
    return std::string(piece);
  }
  std::string label = "bytes:";
  for (const char byte : piece) {
    label += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  }
  return label;
}

Json content_logprobs(std::span<const Scored> scores, const Tokenizer& tokenizer) {
  const auto token_json = [&tokenizer](Token token, float logprob) -> Json {
    const std::string_view piece = tokenizer.piece(token);
    return {{"token", token_label(piece)},
            {"logprob", finite_logprob(logprob)},
            {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())}};
  };
  Json entries = Json::array();
  for (const Scored& scored : scores) {
    if (scored.is_reasoning) {
      continue;
    }
    Json entry = token_json(scored.choice.token, scored.choice.logprob);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const Alternative& alternative : scored.choice.alternatives) {
      top.push_back(token_json(alternative.token, alternative.logprob));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

ChoicesWriter::ChoicesWriter(Names names, const Field& body, const ModelCard& card)
    : names_(names),
      model_(card.name),
      streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)),
      streams_progress_(body["return_progress"].flag().value_or(false)) {}

Json ChoicesWriter::envelope(std::string_view object, const Reply& reply) const {
  return {{"id", std::string(names_.id_prefix) + reply.id},
          {"object", object},
          {"created", reply.created_at},
          {"model", model_},
          {"choices", Json::array()}};
}

std::string_view ChoicesWriter::finish_reason(const Ending& ending) const {
  return ending.reason == Ending::Reason::length ? "length" : "stop";
}

Json ChoicesWriter::whole(const Reply& reply) {
  Json body = envelope(names_.whole_object, reply);
  for (int index = 0; index < std::ssize(reply.answers); ++index) {
    const Answer& answer = reply.answers[index];
    Json choice = numbered(index, whole_choice(index, answer));
    choice["finish_reason"] = finish_reason(answer.ending.value_or(Ending()));
    body["choices"].push_back(std::move(choice));
  }
  body["usage"] = usage_json(reply.usage);
  body["profile"] = reply.answers.front().ending.value_or(Ending()).profile.to_json();
  return body;
}

Json ChoicesWriter::chunk(int index, Json choice, const Reply& reply) const {
  Json body = envelope(names_.chunk_object, reply);
  body["choices"].push_back(numbered(index, std::move(choice)));
  if (streams_usage_) {
    body["usage"] = nullptr;
  }
  return body;
}

std::string ChoicesWriter::event(const Event& event, const Reply& reply) {
  if (const auto* progress = std::get_if<Progress>(&event.what)) {
    if (!streams_progress_) {
      return {};
    }
    Json body = chunk(event.answer, empty_choice(), reply);
    body["prompt_progress"] = {
        {"total", progress->prompt_tokens}, {"cache", progress->cached_tokens}, {"processed", progress->done_tokens}};
    return server_sent_event("", body);
  }
  Json choice = streamed_choice(event, reply.answers[event.answer]);
  if (choice.is_null()) {
    return {};
  }
  Json body = chunk(event.answer, std::move(choice), reply);
  if (const auto* ending = std::get_if<Ending>(&event.what)) {
    body["choices"][0]["finish_reason"] = finish_reason(*ending);
    body["profile"] = ending->profile.to_json();
  }
  return server_sent_event("", body);
}

// A chunk that adds nothing, and not a comment: every client can read it, and it also resets the timers of those that
// count the time between events.
std::string ChoicesWriter::keep_alive(const Reply& reply) {
  const auto open = std::ranges::find_if(reply.answers, [](const Answer& answer) { return !answer.ending; });
  if (open == reply.answers.end()) {
    return {};
  }
  return server_sent_event("", chunk(static_cast<int>(open - reply.answers.begin()), empty_choice(), reply));
}

std::string ChoicesWriter::close(const Reply& reply) {
  Json body = envelope(names_.chunk_object, reply);
  body["usage"] = usage_json(reply.usage);
  return (streams_usage_ ? server_sent_event("", body) : "") + "data: [DONE]\n\n";
}

std::string ChoicesWriter::failure(const ApiError& error, const Reply& /*reply*/) {
  return server_sent_event("", error.to_json(Protocol::openai));
}

}  // namespace sluice::server
