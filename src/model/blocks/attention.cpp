#include "model/blocks/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace sluice {

std::vector<Weight> Attention::weights() const {
  std::vector<Weight> all{norm.weight,
                          query_key_norms.query.weight,
                          query_key_norms.key.weight,
                          rope.frequencies,
                          sinks,
                          value_norm.weight,
                          output_norm.weight};
  for (const Linear& linear : {matrices.query, matrices.key, matrices.value, matrices.output, matrices.gate}) {
    all.insert(all.end(), {linear.matrix, linear.bias});
  }
  return all;
}

void Attention::add_needs(Needs& needs) const {
  needs.limits.heads = std::max(needs.limits.heads, heads.query);
  needs.limits.kv_heads = std::max(needs.limits.kv_heads, heads.key_value);
  needs.limits.head_size = std::max(needs.limits.head_size, heads.size);
  needs.add_rows(((matrices.gate.matrix ? 3 : 2) * heads.query + 2 * heads.key_value) * heads.size +
                 (output_norm.weight ? needs.limits.width : 0));
  (keeps_window() ? needs.window_page_bytes : needs.page_bytes) += share_bytes(needs.page_type);
  needs.window_tokens = std::max(needs.window_tokens, keeps_window() ? window.tokens : 0);
}

void Attention::run(Pass& pass) const {
  const Rows queries = pass.take_rows(heads.query * heads.size);
  const Rows keys = pass.take_rows(heads.key_value * heads.size);
  const Rows values = pass.take_rows(heads.key_value * heads.size);
  const Rows mixed = pass.take_rows(heads.query * heads.size);

  std::array inputs{pass.projection(matrices.query, queries), pass.projection(matrices.key, keys),
                    pass.projection(matrices.value, values), Projection{}};
  if (matrices.gate.matrix) {
    inputs.back() = pass.projection(matrices.gate, pass.take_rows(mixed.width));
  }
  pass.backend.project({pass.residual, pass.norm(norm), std::span(inputs).first(matrices.gate.matrix ? 4 : 3)});

  const uint64_t bytes = share_bytes(pass.pages.type);
  pass.backend.attend({.queries = queries,
                       .keys = keys,
                       .values = values,
                       .head_size = heads.size,
                       .query_norm = pass.norm(query_key_norms.query),
                       .key_norm = pass.norm(query_key_norms.key),
                       .clamp = clamp,
                       .rotary = rope.in(pass),
                       .score_scale = score_scale != 0 ? score_scale : 1 / std::sqrt(static_cast<float>(heads.size)),
                       .window = window.tokens,
                       .pages = keeps_window() ? pass.take_window_pages(bytes) : pass.take_pages(bytes),
                       .out = mixed,
                       .value_norm = pass.norm(value_norm),
                       .chunked = window.chunked,
                       .sinks = pass.floats(sinks),
                       .growth = growth});
  if (matrices.gate.matrix) {
    pass.backend.blend({.in = mixed, .gates = inputs.back().out, .gating = Gating::sigmoid, .out = mixed});
  }

  if (!output_norm.weight) {
    return pass.add_projection(mixed, matrices.output, residual_scale);
  }
  const Rows result = pass.take_rows(pass.residual.width);
  pass.project(mixed, {}, matrices.output, result);
  pass.backend.blend({.in = result, .norm = pass.norm(output_norm), .addend = pass.residual, .out = pass.residual});
}

}  // namespace sluice
