// Asks the processor which kernels it can run.
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "cpu/cpu_backend.h"
#include "cpu/encoder_kernels.h"
#include "cpu/kernels.h"
#include "cpu/recurrent_kernels.h"

namespace sluice::cpu {
namespace {

struct Tables {
  const Kernels* decoder;
  const EncoderKernels* encoder;
  const RecurrentKernels* recurrent;
};

#if defined(__x86_64__)
// Linux, from 5.16 on, lets a process use the tile registers once it has asked.
bool is_granted_amx() {
  constexpr unsigned tiles_and_bfloat16 = 1U << 24 | 1U << 22;
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & tiles_and_bfloat16) == tiles_and_bfloat16 && __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

std::vector<Tables> usable_tables() {
  std::vector<Tables> usable;
#if defined(__x86_64__)
  // These also check that the operating system saves the registers. Every processor with AVX2 and FMA has F16C.
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    if (is_granted_amx()) {
      usable.push_back({&amx_kernels(), &avx512_encoder_kernels(), &avx512_recurrent_kernels()});
    }
    usable.push_back({&avx512_kernels(), &avx512_encoder_kernels(), &avx512_recurrent_kernels()});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    usable.push_back({&avx2_kernels(), &avx2_encoder_kernels(), &avx2_recurrent_kernels()});
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    usable.push_back({&neon_kernels(), &neon_encoder_kernels(), &neon_recurrent_kernels()});
  }
#endif
  usable.push_back({&scalar_kernels(), &scalar_encoder_kernels(), &scalar_recurrent_kernels()});
  return usable;
}

Tables tables_named(std::string_view isa) {
  for (const Tables& tables : usable_tables()) {
    if (tables.decoder->name == isa) {
      return tables;
    }
  }
  fail<UsageError>("this processor has no instruction set '{}'. Give --isa one of: {}.", isa,
                   fmt::join(usable_isas(), ", "));
}

}  // namespace

std::vector<std::string> usable_isas() {
  std::vector<std::string> names;
  for (const Tables& tables : usable_tables()) {
    names.emplace_back(tables.decoder->name);
  }
  return names;
}

float log_sum_exp(std::span<const float> values) {
  static const Kernels& best = *usable_tables().front().decoder;
  return best.log_sum_exp(values.data(), static_cast<int>(values.size()));
}

const Kernels& kernels_named(std::string_view isa) { return *tables_named(isa).decoder; }

const EncoderKernels& encoder_kernels_named(std::string_view isa) { return *tables_named(isa).encoder; }

const RecurrentKernels& recurrent_kernels_named(std::string_view isa) { return *tables_named(isa).recurrent; }

}  // namespace sluice::cpu
