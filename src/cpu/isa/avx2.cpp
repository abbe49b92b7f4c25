// AVX2: the shared kernels, and leaner ones for the commonest formats.
#include "cpu/isa/avx2.h"

#include "cpu/isa/avx2_dealt.h"
#include "cpu/kernels/encoder.h"
#include "cpu/kernels/recurrent.h"
#include "cpu/kernels/table.h"

namespace sluice::cpu {

const Kernels& avx2_kernels() {
  static constexpr Kernels kernels = kernel_table<Avx2, Avx2DealtQ4K, Avx2DealtQ6K>("avx2");
  return kernels;
}

const EncoderKernels& avx2_encoder_kernels() {
  static constexpr EncoderKernels kernels = encoder_kernel_table<Avx2>();
  return kernels;
}

const RecurrentKernels& avx2_recurrent_kernels() {
  static constexpr RecurrentKernels kernels = recurrent_kernel_table<Avx2>();
  return kernels;
}

}  // namespace sluice::cpu
