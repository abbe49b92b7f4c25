// POST /v1/rerank, for the clients of Jina, Cohere and llama.cpp.
#include <algorithm>
#include <numeric>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "server/encoder_service.h"
#include "server/routes.h"

namespace sluice::server {
namespace {

struct Listing {
  size_t top_n = 0;
  std::vector<std::string> documents;  // as JSON; none where they are not to be returned
};

std::string document_text(const Field& document) {
  if (!document.is_text() && !document.json().is_object()) {
    document.refuse("must be a string, or an object with `text`.");
  }
  return (document.is_text() ? document : document["text"]).required_text();
}

Listing read_rerank_request(const Field& body, EncoderService::Order& order) {
  const embed::EncoderModel& model = order.model();
  const std::vector<Token> query = embed::encode_text(model, body["query"].required_text());
  const std::vector<Field> documents = body["documents"].required().items(EncoderService::input_limit);
  const bool may_cut = body["truncate"].flag().value_or(true);
  const bool returns_documents = body["return_documents"].flag().value_or(true);
  Listing listing{.top_n = std::min<size_t>(body["top_n"].integer(1, INT32_MAX).value_or(INT32_MAX), documents.size())};
  for (const Field& document : documents) {
    const std::string text = document_text(document);
    order.add(embed::frame_pair(model, query, embed::encode_text(model, text)), document, may_cut);
    if (returns_documents) {
      listing.documents.push_back(format_json({{"text", text}}));
      order.hold(listing.documents.back().capacity() + listing.documents.back().size());  // here, and in the reply
    }
  }
  return listing;
}

void answer_rerank(EncoderService& service, Exchange& exchange) {
  EncoderService::Order order(service, embed::Task::rank);
  Listing listing;
  exchange.with_json([&](const Json& body) { listing = read_rerank_request(Field(body), order); });
  const std::optional<embed::Outputs> outputs = order.run(exchange, std::nullopt);
  if (!outputs) {
    return;
  }
  const std::vector<float>& scores = outputs->numbers;
  std::vector<size_t> ranking(scores.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](size_t index) { return scores[index]; });
  order.reply(exchange, *outputs, "results", listing.top_n, [&](size_t rank, std::string& text) {
    const size_t index = ranking[rank];
    text += fmt::format(R"({{"index":{},"relevance_score":{})", index, scores[index]);
    if (!listing.documents.empty()) {
      text.append(R"(,"document":)").append(listing.documents[index]);
    }
    text += '}';
  });
}

}  // namespace

void add_rerank_route(Routes& routes, EncoderService& service) {
  routes.push_back({"POST", "/v1/rerank", std::bind_front(answer_rerank, std::ref(service))});
}

}  // namespace sluice::server
