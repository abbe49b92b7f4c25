#include "model/blocks/latent_attention.h"

#include <algorithm>

namespace sluice {
namespace {

// The values later take the place of the queries.
int query_or_value_floats(const LatentHeads& heads) {
  return heads.count * std::max(heads.plain + heads.rotated, heads.value);
}

}  // namespace

std::vector<Weight> LatentAttention::weights() const {
  std::vector<Weight> all{norm.weight, query.down, query.norm.weight, query.up, key_up, value_up, output};
  rows.add_weights(all);
  indexer.add_weights(all);
  return all;
}

void LatentAttention::add_needs(Needs& needs) const {
  StepLimits& limits = needs.limits;
  limits.latent_heads = std::max(limits.latent_heads, heads.count);
  limits.latent_width = std::max({limits.latent_width, heads.latent, heads.plain});
  limits.input_width = std::max({limits.input_width, query.rank, heads.count * heads.value});
  const int floats = query.rank + query_or_value_floats(heads) +
                     std::max({rows.temporary_floats(), indexer.temporary_floats(), heads.count * heads.latent});
  needs.add_rows(floats);
  needs.carried_words = std::max(needs.carried_words, chosen);
  rows.add_needs(needs);
  indexer.add_needs(needs);
}

void LatentAttention::run(Pass& pass) const {
  LatentOperations& operations = pass.backend.latent();
  const int head_size = heads.plain + heads.rotated;
  const Rows low_rank = pass.take_rows(query.rank);
  const Rows queries{pass.take<float>(query_or_value_floats(heads)), pass.residual.count, heads.count * head_size};
  const Projection first = query.down ? pass.projection({query.down}, low_rank) : pass.projection({query.up}, queries);
  const LatentMemory memory = rows.store(pass, norm, &first);
  if (query.down) {
    pass.project(low_rank, query.norm, {query.up}, queries);
  }
  operations.rotate_heads(
      {.rows = queries, .head_size = head_size, .rotary = rows.rope.in(pass), .rotary_start = heads.plain});

  const ChosenRows choice{chosen > 0 ? reinterpret_cast<int32_t*>(pass.carried) : nullptr, chosen};
  indexer.choose(pass, norm, low_rank, query.norm, choice);

  const Rows latents = pass.take_rows(heads.count * heads.latent);
  operations.project_heads({queries, heads.count, pass.matrix(key_up), latents});
  operations.attend({.queries = latents,
                     .tails = queries,
                     .heads = heads.count,
                     .score_scale = score_scale,
                     .distant = memory,
                     .chosen = choice});
  const Rows values{queries.data, queries.count, heads.count * heads.value};
  operations.project_heads({latents, heads.count, pass.matrix(value_up), values});
  pass.add_projection(values, {output});
}

}  // namespace sluice
