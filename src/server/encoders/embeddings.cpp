// POST /v1/embeddings, as OpenAI has it.
#include <bit>

#include <fmt/format.h>

#include "server/encoder_service.h"
#include "server/routes.h"

namespace sluice::server {
namespace {

void append_base64(std::span<const std::byte> bytes, std::string& text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) {
      group |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    }
    for (size_t i = 0; i < 4; ++i) {
      text += i <= count ? digits[(group >> (18 - 6 * i)) & 63] : '=';
    }
  }
}

embed::FramedInput read_ids(const Field& list, const embed::EncoderModel& model) {
  std::vector<Token> ids;
  for (const Field& item : list.items()) {
    const int64_t id = *item.required().integer(0, INT32_MAX);
    if (id >= model.vocabulary) {
      item.refuse(
          fmt::format("is {}, but this model's tokens are 0 to {}. Send text, or ids from the model's own "
                      "tokenizer. LangChain sends OpenAI's ids unless check_embedding_ctx_length is False.",
                      id, model.vocabulary - 1));
    }
    ids.push_back(static_cast<Token>(id));
  }
  return embed::frame_ids(model, ids);
}

// One input is a string or a list of ids, and `input` is one or a list of them.
std::vector<Field> list_inputs(const Field& input) {
  if (!input.required().is_list()) {
    return {input};
  }
  const std::vector<Field> items = input.items();
  if (items.empty()) {
    input.refuse("is empty. Give it a text.");
  }
  return items.front().is_text() || items.front().is_list() ? input.items(EncoderService::input_limit)
                                                            : std::vector{input};
}

struct Format {
  std::optional<int> dimensions;
  bool is_base64 = false;
};

Format read_embeddings_request(const Field& body, EncoderService::Order& order) {
  const embed::EncoderModel& model = order.model();
  const std::string encoding = body["encoding_format"].text().value_or("float");
  if (encoding != "float" && encoding != "base64") {
    body["encoding_format"].refuse(R"(must be "float" or "base64".)");
  }
  const Format format{body["dimensions"].integer(1, model.outputs), encoding == "base64"};
  const bool may_cut = body["truncate"].flag().value_or(true);
  for (const Field& input : list_inputs(body["input"])) {
    if (!input.is_text() && !input.is_list()) {
      input.refuse("must be a string or a list of token ids.");
    }
    order.add(input.is_text() ? embed::frame_text(model, embed::encode_text(model, input.required_text()))
                              : read_ids(input, model),
              input, may_cut);
  }
  return format;
}

void answer_embeddings(EncoderService& service, Exchange& exchange) {
  EncoderService::Order order(service, embed::Task::embed);
  Format format;
  exchange.with_json([&](const Json& body) { format = read_embeddings_request(Field(body), order); });
  const std::optional<embed::Outputs> outputs = order.run(exchange, format.dimensions);
  if (!outputs) {
    return;
  }
  order.reply(exchange, *outputs, "data", outputs->numbers.size() / outputs->width, [&](size_t row, std::string& text) {
    text += fmt::format(R"({{"object":"embedding","index":{},"embedding":)", row);
    if (format.is_base64) {
      static_assert(std::endian::native == std::endian::little, "clients read little-endian float32");
      text += '"';
      append_base64(std::as_bytes(outputs->row(row)), text);
      text += "\"}";
    } else {
      text += fmt::format("[{}]}}", fmt::join(outputs->row(row), ","));
    }
  });
}

}  // namespace

void add_embeddings_route(Routes& routes, EncoderService& service) {
  routes.push_back({"POST", "/v1/embeddings", std::bind_front(answer_embeddings, std::ref(service))});
}

}  // namespace sluice::server
