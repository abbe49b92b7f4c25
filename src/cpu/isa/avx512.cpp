// AVX-512: the shared kernels, and wider ones for the formats that most models use.
#include "cpu/isa/avx512.h"

#include "cpu/isa/avx512_dealt.h"
#include "cpu/kernels/encoder.h"
#include "cpu/kernels/recurrent.h"
#include "cpu/kernels/table.h"

namespace sluice::cpu {

const Kernels& avx512_kernels() {
  static constexpr Kernels kernels =
      kernel_table<Avx512, Avx512Dealt<DealtQ4K>, Avx512Dealt<DealtQ5K>, Avx512Dealt<DealtQ6K>>("avx512");
  return kernels;
}

const EncoderKernels& avx512_encoder_kernels() {
  static constexpr EncoderKernels kernels = encoder_kernel_table<Avx512>();
  return kernels;
}

const RecurrentKernels& avx512_recurrent_kernels() {
  static constexpr RecurrentKernels kernels = recurrent_kernel_table<Avx512>();
  return kernels;
}

}  // namespace sluice::cpu
