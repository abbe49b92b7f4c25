#include "model/blocks/compressed_attention.h"

#include <algorithm>
#include <cmath>

namespace sluice {

std::vector<Weight> CompressedAttention::weights() const {
  std::vector<Weight> all = entry.weights();
  all.insert(all.end(), {norm.weight, query.down, query.norm.weight, query.up, sinks, output.down, output.up});
  recent.add_weights(all);
  pooled.add_weights(all);
  indexer.add_weights(all);
  return all;
}

void CompressedAttention::add_needs(Needs& needs) const {
  const int head_size = recent.layout.width;
  StepLimits& limits = needs.limits;
  limits.latent_heads = std::max(limits.latent_heads, heads);
  limits.latent_width = std::max(limits.latent_width, head_size);
  limits.input_width = std::max({limits.input_width, query.rank, output.groups * output.rank});
  const int floats = query.rank + chosen +
                     std::max({pooled.temporary_floats(), indexer.temporary_floats(),
                               heads * head_size + output.groups * output.rank});
  needs.add_rows(floats);
  entry.add_needs(needs);
  recent.add_needs(needs);
  pooled.add_needs(needs);
  indexer.add_needs(needs);
}

void CompressedAttention::run(Pass& pass) const {
  entry.run(pass);
  LatentOperations& operations = pass.backend.latent();
  const int head_size = recent.layout.width;
  const Projection down{.matrix = pass.matrix(query.down), .out = pass.take_rows(query.rank)};
  AttendLatents attend{.heads = heads,
                       .score_scale = 1 / std::sqrt(static_cast<float>(head_size)),
                       .sinks = pass.floats(sinks),
                       .recent = recent.store(pass, norm, &down),
                       .distant = pooled.store(pass, norm),
                       .chosen = {chosen > 0 ? pass.take<int32_t>(chosen) : nullptr, chosen}};
  indexer.choose(pass, norm, down.out, query.norm, attend.chosen);

  attend.queries = pass.take_rows(heads * head_size);
  pass.project(down.out, query.norm, {query.up}, attend.queries);
  const Rotary rotary = recent.rope.in(pass);
  operations.rotate_heads({attend.queries, head_size, norm.epsilon, rotary, recent.rotary_start});
  operations.attend(attend);
  // Values are rotated as keys are. Turned back by the token's position, they depend on distances alone.
  operations.rotate_heads({attend.queries, head_size, 0, rotary, recent.rotary_start, true});

  const Rows grouped = pass.take_rows(output.groups * output.rank);
  operations.project_heads({attend.queries, output.groups, pass.matrix(output.down), grouped});
  pass.add_projection(grouped, {output.up});
}

}  // namespace sluice
