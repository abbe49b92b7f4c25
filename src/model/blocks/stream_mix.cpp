#include "model/blocks/stream_mix.h"

#include <algorithm>

#include "backend/latent_operations.h"

namespace sluice {

void StreamMix::add_needs(Needs& needs) const {
  needs.streams = streams;
  needs.carried_words = std::max(needs.carried_words, stream_share_floats);
  needs.limits.input_width = std::max(needs.limits.input_width, streams * needs.limits.width);
  needs.add_rows(logits());
}

void StreamMix::run(Pass& pass) const {
  std::byte* const temporary = pass.temporary;
  const Rows all{pass.streams, pass.residual.count, streams * pass.residual.width};
  auto* shares = reinterpret_cast<float*>(pass.carried);
  pass.backend.latent().close_streams({pass.residual, place == Place::first ? nullptr : shares, all});
  const Rows scored = pass.take_rows(logits());
  pass.project(all, norm, {matrix}, scored);
  pass.backend.latent().open_streams({.streams = all,
                                      .logits = scored,
                                      .scales = pass.floats(scales),
                                      .bias = pass.floats(bias),
                                      .epsilon = epsilon,
                                      .rounds = rounds,
                                      .residual = pass.residual,
                                      .shares = place == Place::last ? nullptr : shares});
  pass.temporary = temporary;
}

}  // namespace sluice
