#include "model/blocks/dense_mlp.h"

#include <algorithm>

namespace sluice {

GatedMlp MlpMatrices::operation(const Pass& pass, const Rows& in, const Rows& sum) const {
  const Matrix& up_matrix = pass.matrix(up);
  const Matrix no_gate{{up_matrix.shape.type, 0, up_matrix.shape.columns}};
  return {.residual = sum,
          .gate = gate ? pass.matrix(gate) : no_gate,
          .up = up_matrix,
          .down = pass.matrix(down),
          .in = in};
}

std::vector<Weight> DenseMlp::weights() const { return {norm.weight, matrices.gate, matrices.up, matrices.down}; }

void DenseMlp::add_needs(Needs& needs) const {
  needs.limits.mlp_width = std::max(needs.limits.mlp_width, matrices.width);
}

void DenseMlp::add_to(const Rows& sum, Pass& pass) const {
  GatedMlp op = matrices.operation(pass, pass.residual, sum);
  op.norm = pass.norm(norm);
  op.scale = residual_scale;
  op.activation = activation;
  pass.backend.gated_mlp(op);
}

}  // namespace sluice
