#include "model/blocks/parallel_feed_forward.h"

#include <algorithm>
#include <iterator>

namespace sluice {

std::vector<Weight> ParallelFeedForward::weights() const {
  std::vector<Weight> all = dense.weights();
  all.insert(all.end(), {output_norm.weight, experts_input_norm.weight, dense_norm.weight, sparse_norm.weight});
  if (sparse) {
    std::ranges::copy(sparse->weights(), std::back_inserter(all));
  }
  return all;
}

void ParallelFeedForward::add_needs(Needs& needs) const {
  dense.add_needs(needs);
  if (sparse) {
    sparse->add_needs(needs);
  }
  // Two sums, beside this layer's routing and the guess at the next one's.
  needs.add_rows(4 * (needs.limits.width + (sparse ? sparse->router.chosen : 0)));
}

void ParallelFeedForward::run(Pass& pass) const {
  const Rows sum = pass.take_zeros(pass.residual.width);
  dense.add_to(sum, pass);
  if (sparse) {
    const Route route = sparse->route(pass, pass.experts->keep_routing(*sparse, pass.residual.count));
    pass.backend.blend({.in = pass.residual, .norm = pass.norm(experts_input_norm), .out = route.normed});
    const Rows mixed = pass.take_zeros(pass.residual.width);
    sparse->mix(pass, route.routing, route.normed, 1, mixed);
    pass.backend.blend({.in = sum, .norm = pass.norm(dense_norm), .out = sum});
    pass.backend.blend({.in = mixed, .norm = pass.norm(sparse_norm), .addend = sum, .out = sum});
  }
  pass.backend.blend(
      {.in = sum, .norm = pass.norm(output_norm), .addend = pass.residual, .scale = scale, .out = pass.residual});
}

}  // namespace sluice
