// All vector kernels, gathered for one instruction set.
#pragma once

#include "cpu/kernels/attend_page.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/multiply_rows.h"
#include "cpu/kernels/multiply_tiles.h"

namespace sluice::cpu {

template <class Isa>
consteval Kernels kernel_table(std::string_view name) {
  return {name,         multiply_rows<Isa>, multiply_tiles<Isa>, quantise<Isa>,    normalise<Isa>,   activate<Isa>,
          sigmoid<Isa>, to_halves<Isa>,     widen_codes<Isa>,    attend_page<Isa>, log_sum_exp<Isa>, sum<Isa>};
}

}  // namespace sluice::cpu
