// Asks the processor which kernels it can run.
#include <sys/auxv.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "cpu/cpu_backend.h"
#include "cpu/kernels.h"

namespace sluice::cpu {
namespace {

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
#if defined(__x86_64__)
  // These also check that the operating system saves the registers. Every processor with AVX2 and FMA has F16C.
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    usable.push_back(&avx512_kernels());
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    usable.push_back(&avx2_kernels());
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    usable.push_back(&neon_kernels());
  }
#endif
  usable.push_back(&scalar_kernels());
  return usable;
}

}  // namespace

std::vector<std::string> usable_isas() {
  std::vector<std::string> names;
  for (const Kernels* kernels : usable_kernels()) {
    names.emplace_back(kernels->name);
  }
  return names;
}

float log_sum_exp(std::span<const float> values) {
  static const Kernels& best = *usable_kernels().front();
  return best.log_sum_exp(values.data(), static_cast<int>(values.size()));
}

const Kernels& kernels_named(std::string_view isa) {
  for (const Kernels* kernels : usable_kernels()) {
    if (kernels->name == isa) {
      return *kernels;
    }
  }
  fail<UsageError>("this processor has no instruction set '{}'. Give --isa one of: {}.", isa,
                   fmt::join(usable_isas(), ", "));
}

}  // namespace sluice::cpu
