// Opens a prediction head: joins a token's embedding to the hidden state that the token was drawn from.
#pragma once

#include <vector>

#include "model/pass.h"

namespace sluice {

// residual = from_embedding * norm(residual) + from_hidden * norm(hidden). Pass::carried brings the hidden rows.
struct Join {
  static constexpr Phase phase = Phase::lm_head;

  RmsNorm embedding_norm;
  RmsNorm hidden_norm;
  Weight from_embedding;
  Weight from_hidden;

  std::vector<Weight> weights() const {
    return {embedding_norm.weight, hidden_norm.weight, from_embedding, from_hidden};
  }

  static void add_needs(Needs& needs) {
    needs.add_rows(needs.limits.width);
    needs.carried_words = std::max(needs.carried_words, needs.limits.width);
  }

  void run(Pass& pass) const {
    const Rows embedding = pass.take_rows(pass.residual.width);
    const Rows hidden{reinterpret_cast<float*>(pass.carried), embedding.count, embedding.width};
    pass.backend.blend({.in = pass.residual, .norm = pass.norm(embedding_norm), .out = embedding});
    pass.project(hidden, hidden_norm, {from_hidden}, pass.residual);
    pass.add_projection(embedding, {from_embedding});
  }
};

}  // namespace sluice
