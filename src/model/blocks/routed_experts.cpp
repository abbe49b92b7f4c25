#include "model/blocks/routed_experts.h"

#include <algorithm>

namespace sluice {

ExpertBiases ExpertBiasWeights::in(std::span<const Matrix> weights) const {
  return {floats_of(weights, gate), floats_of(weights, up), floats_of(weights, down)};
}

std::vector<Weight> RoutedExperts::weights() const {
  return {norm.weight,        router.matrix,        router.bias, router.choice_bias, router.expert_scales,
          router.fixed,       biases.gate,          biases.up,   biases.down,        shared.matrices.gate,
          shared.matrices.up, shared.matrices.down, shared.gate, latent.down.matrix, latent.down.bias,
          latent.up.matrix,   latent.up.bias};
}

void RoutedExperts::add_needs(Needs& needs) const {
  StepLimits& limits = needs.limits;
  limits.experts = std::max(limits.experts, experts.count);
  limits.chosen_experts = std::max(limits.chosen_experts, router.chosen);
  limits.expert_width = std::max(limits.expert_width, experts.up.rows);
  limits.mlp_width = std::max(limits.mlp_width, shared.matrices.width);
  // Two routings: this layer's, and the guess at the next one's.
  needs.add_rows(2 * (limits.width + 2 * router.chosen) + (shared.gate ? limits.width + 1 : 0) +
                 (latent.down.matrix ? 2 * experts.down.rows : 0) + (weighs_input ? limits.width : 0));
}

Route RoutedExperts::route(Pass& pass, int32_t* kept) const {
  int32_t* const chosen = kept != nullptr ? kept : pass.take<int32_t>(router.chosen);
  const Route op{.in = pass.residual,
                 .norm = pass.norm(norm),
                 .router = pass.matrix(router.matrix),
                 .renormalise = router.weighting == Weighting::renormalised,
                 .normed = pass.take_rows(pass.residual.width),
                 .routing = {chosen, pass.take<float>(router.chosen), router.chosen},
                 .score = router.score,
                 .bias = pass.floats(router.bias),
                 .choice_bias = pass.floats(router.choice_bias),
                 .expert_scales = pass.floats(router.expert_scales),
                 .groups = router.groups,
                 .chosen_groups = router.chosen_groups,
                 .fixed = pass.floats(router.fixed),
                 .reviser = pass.experts->reviser(*this, pass.residual.count)};
  pass.backend.route(op);
  return op;
}

void RoutedExperts::mix(Pass& pass, const Routing& routing, const Rows& in, float scale, const Rows& sum) const {
  pass.experts->mix(*this,
                    {.in = in,
                     .routing = routing,
                     .experts = experts.count,
                     .gate = experts.gate,
                     .up = experts.up,
                     .down = experts.down,
                     .scale = scale,
                     .residual = sum,
                     .activation = activation,
                     .biases = biases.in(pass.weights)},
                    pass);
}

void RoutedExperts::add_shared_expert(Pass& pass, const Rows& in) const {
  const Rows sum = shared.gate ? pass.take_zeros(in.width) : pass.residual;
  GatedMlp mlp = shared.matrices.operation(pass, in, sum);
  mlp.scale = residual_scale;
  mlp.activation = activation;
  pass.backend.gated_mlp(mlp);
  if (shared.gate) {
    const Rows gates = pass.take_rows(1);
    pass.project(in, {}, {shared.gate}, gates);
    pass.backend.blend(
        {.in = sum, .gates = gates, .gating = Gating::sigmoid, .addend = pass.residual, .out = pass.residual});
  }
}

void RoutedExperts::run(Pass& pass) const {
  Route routed = route(pass, pass.experts->keep_routing(*this, pass.residual.count));
  Rows in = routed.normed;
  if (weighs_input) {
    in = pass.take_rows(in.width);
    pass.backend.blend({.in = routed.normed, .gates = {routed.routing.weights, in.count, 1}, .out = in});
    routed.renormalise = true;  // which leaves a lone expert with a weight of 1
    pass.backend.route(routed);
  }
  if (shared.matrices.width > 0) {
    add_shared_expert(pass, routed.normed);
  }
  if (!latent.down.matrix) {
    return mix(pass, routed.routing, in, residual_scale * router.scale, pass.residual);
  }
  const Rows narrow = pass.take_rows(experts.down.rows);
  const Rows sum = pass.take_zeros(experts.down.rows);
  pass.project(in, {}, latent.down, narrow);
  mix(pass, routed.routing, narrow, router.scale, sum);
  pass.add_projection(sum, latent.up, residual_scale);
}

}  // namespace sluice
