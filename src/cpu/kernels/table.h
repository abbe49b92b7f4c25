// All vector kernels, gathered for one instruction set.
#pragma once

#include "cpu/kernels/attend_page.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/multiply_dealt.h"
#include "cpu/kernels/multiply_rows.h"
#include "cpu/kernels/multiply_tiles.h"

namespace sluice::cpu {

// Each of `Dealts` takes one format's rows over from the general kernel.
template <class Isa, class... Dealts>
consteval Kernels kernel_table(std::string_view name) {
  return {.name = name,
          .multiply_rows =
              [](const Multiply& job) {
                if (!(multiply_dealt<Dealts>(job) || ...)) {
                  multiply_rows<Isa>(job);
                }
              },
          .multiply_tiles = multiply_tiles<Isa>,
          .quantise = quantise<Isa>,
          .normalise = normalise<Isa>,
          .activate = activate<Isa>,
          .sigmoid = sigmoid<Isa>,
          .to_halves = to_halves<Isa>,
          .widen_codes = widen_codes<Isa>,
          .attend_page = attend_page<Isa>,
          .log_sum_exp = log_sum_exp<Isa>,
          .sum = sum<Isa>,
          .least_tiled_tokens =
              []([[maybe_unused]] TensorType type) {
                int least = usual_least_tiled_tokens;
                ((least = type == Dealts::type ? Dealts::least_tiled_tokens : least), ...);
                return least;
              }};
}

}  // namespace sluice::cpu
