// POST /tokenize, for the clients of both llama.cpp (`content`) and vLLM (`prompt` or `messages`).
#include <fmt/format.h>

#include "server/openai/chat_fields.h"
#include "server/openai/choices.h"
#include "server/routes.h"

namespace sluice::server {
namespace {

// They keep a reply about as small as the largest body.
constexpr size_t id_limit = size_t{1} << 20;
constexpr size_t piece_limit = size_t{1} << 16;

std::vector<Token> encode(const Field& body, const Service& service) {
  if (body["messages"]) {
    Chat chat = read_openai_chat(body);
    if (const std::optional<bool> adds = body["add_generation_prompt"].flag()) {
      chat.template_variables["add_generation_prompt"] = *adds;
    }
    return service.codec().encode(chat);
  }
  const bool is_prompt = static_cast<bool>(body["prompt"]);
  const std::optional<std::string> text = body[is_prompt ? "prompt" : "content"].text();
  if (!text) {
    body.refuse("must have `content` or `prompt` (a string), or `messages`.");
  }
  const bool reads_control = body["parse_special"].flag().value_or(true);
  std::vector<Token> tokens =
      service.tokenizer().encode(*text, reads_control ? ControlTokens::read : ControlTokens::as_text);
  if (body[body["add_special"] ? "add_special" : "add_special_tokens"].flag().value_or(is_prompt)) {
    service.tokenizer().add_start_token(tokens);
  }
  return tokens;
}

// Text, or its bytes where it is not whole characters.
Json piece_json(std::string_view piece) {
  return token_label(piece) == piece ? Json(piece) : Json(std::vector<uint8_t>(piece.begin(), piece.end()));
}

// Written as it goes: as a tree, it would take hundreds of bytes for each byte of the request.
std::string tokenize(const Field& body, const Service& service) {
  const bool with_pieces = body["with_pieces"].flag().value_or(false);
  const bool with_labels = body["return_token_strs"].flag().value_or(false);
  const std::vector<Token> tokens = encode(body, service);
  if (tokens.size() > (with_pieces || with_labels ? piece_limit : id_limit)) {
    body.refuse(fmt::format("has {} tokens, but a reply lists {} at most, or {} with their text. Send it in parts.",
                            tokens.size(), id_limit, piece_limit));
  }
  std::string reply = fmt::format(R"({{"count":{},"max_model_len":{})", tokens.size(), service.card().context);
  const auto add_list = [&](std::string_view name, const auto& item_of) {
    reply += fmt::format(R"(,"{}":[)", name);
    for (const Token token : tokens) {
      reply += (reply.back() == '[' ? "" : ",") + format_json(item_of(token, service.tokenizer().piece(token)));
    }
    reply += ']';
  };
  if (with_labels) {
    add_list("token_strs", [](Token, std::string_view piece) { return Json(token_label(piece)); });
  } else {
    reply += R"(,"token_strs":null)";
  }
  add_list("tokens", [&](Token token, std::string_view piece) {
    return with_pieces ? Json{{"id", token}, {"piece", piece_json(piece)}} : Json(token);
  });
  return std::move(reply) + '}';
}

}  // namespace

void add_tokenize_route(Routes& routes, const Service& service) {
  routes.push_back({"POST", "/tokenize", [&service](Exchange& exchange) {
                      std::string reply;
                      exchange.with_json([&](const Json& body) { reply = tokenize(Field(body), service); });
                      exchange.reply(200, "application/json", reply, {});
                    }});
}

}  // namespace sluice::server
