// Kernels that pass once over a row of activations.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/vectors.h"

namespace sluice::cpu {

// Adding this to a small float leaves the nearest integer in the low bits of the sum.
inline constexpr float rounding_magic = 0x1.8p23F;

// e^x to about 2 parts in 10^7, for x held to [-87, 87].
template <class Isa>
SLUICE_INLINE typename Isa::Floats exponential(typename Isa::Floats x) {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  x = x < -87.0F ? splat<Floats>(-87.0F) : x;
  x = x > 87.0F ? splat<Floats>(87.0F) : x;
  // x = n ln 2 + r, with ln 2 in two parts so that r keeps its precision. Then e^x = 2^n e^r, and r is small.
  const Floats shifted = x * 1.44269504F + rounding_magic;
  const Floats n = shifted - rounding_magic;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;
  Floats series = r * (1.0F / 720) + 1.0F / 120;
  for (const float coefficient : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = series * r + coefficient;
  }
  const Ints exponent = bits_as<Ints>(shifted) - bits_as<int32_t>(rounding_magic) + 127;
  return series * bits_as<Floats>(exponent << 23);
}

template <class Isa>
SLUICE_INLINE void quantise_group(const float* values, Strip& strip, int group) {
  F32x8 parts[4];
  F32x8 peaks{};
  for (int i = 0; i < 4; ++i) {
    parts[i] = load<F32x8>(values + 8 * i);
    peaks = larger(peaks, bits_as<F32x8>(bits_as<I32x8>(parts[i]) & INT32_MAX));
  }
  const float peak = max_lanes(peaks);
  const float inverse = peak > 1e-30F ? 127 / peak : 0;
  I32x8 codes[4];
  for (int i = 0; i < 4; ++i) {
    codes[i] = bits_as<I32x8>(parts[i] * inverse + rounding_magic) - bits_as<int32_t>(rounding_magic);
  }
  store(strip.codes + group * group_size, Isa::narrow(codes));
  const float scale = peak * (1.0F / 127);
  const float low = sum_lanes(__builtin_convertvector(codes[0] + codes[1], F32x8));
  const float high = sum_lanes(__builtin_convertvector(codes[2] + codes[3], F32x8));
  strip.scales[group] = scale;
  strip.sums_of_16[dot_place(2 * group)] = scale * low;
  strip.sums_of_16[dot_place(2 * group + 1)] = scale * high;
  strip.sums_of_32[group] = scale * (low + high);
}

template <class Isa>
void quantise(const float* values, int first, int count, int width, Strip* row) {
  static constexpr float zeros[group_size]{};
  const int end = first + count;
  for (int at = first; at < end || (end == width && at % strip_size != 0); at += group_size) {
    quantise_group<Isa>(at < end ? values + (at - first) : zeros, row[at / strip_size], at % strip_size / group_size);
  }
}

template <class Isa>
void normalise(const float* in, const float* weight, int count, float epsilon, float* out) {
  using Floats = typename Isa::Floats;
  Floats squares{};
  for (int i = 0; i < count; i += Isa::lanes) {
    squares += load<Floats>(in + i) * load<Floats>(in + i);
  }
  const float factor = 1 / __builtin_sqrtf(sum_lanes(squares) / count + epsilon);
  for (int i = 0; i < count; i += Isa::lanes) {
    store(out + i, load<Floats>(in + i) * factor * load<Floats>(weight + i));
  }
}

template <class Isa>
void activate(const Activation& activation, float* gate, const float* up, int count) {
  using Floats = typename Isa::Floats;
  const auto limit = splat<Floats>(activation.limit);
  for (int i = 0; i < count; i += Isa::lanes) {
    auto x = load<Floats>(gate + i);
    auto y = load<Floats>(up + i);
    x = x > limit ? limit : x;
    y = y > limit ? limit : y < -limit ? -limit : y;
    const Floats slope = activation.linear + activation.cubic * x * x;
    store(gate + i, x / (1.0F + exponential<Isa>(-x * slope)) * (y + activation.up_offset));
  }
}

template <class Isa>
void sigmoid(float* values, int count) {
  for (int i = 0; i < count; i += Isa::lanes) {
    store(values + i, 1.0F / (1.0F + exponential<Isa>(-load<typename Isa::Floats>(values + i))));
  }
}

template <class Isa>
void widen_codes(const int8_t* codes, const float* scales, bool one_scale, int count, Half* out) {
  for (int i = 0; i < count; i += 8) {
    I32x8 wide;
    for (int lane = 0; lane < 8; ++lane) {
      wide[lane] = codes[i + lane];  // NOLINT(bugprone-signed-char-misuse): codes are numbers
    }
    const F32x8 factors = one_scale ? splat<F32x8>(scales[0]) : load<F32x8>(scales + i);
    store(out + i, Isa::narrow(__builtin_convertvector(wide, F32x8) * factors));
  }
}

template <class Isa>
void to_halves(const float* in, int count, Half* out) {
  for (int i = 0; i < count; i += 8) {
    store(out + i, Isa::narrow(load<F32x8>(in + i)));
  }
}

template <class Isa>
float log_sum_exp(const float* in, int count) {
  using Floats = typename Isa::Floats;
  const int whole = count / Isa::lanes * Isa::lanes;
  auto rest = splat<Floats>(no_score);
  std::memcpy(&rest, in + whole, (count - whole) * sizeof(float));
  Floats peaks = rest;
  for (int i = 0; i < whole; i += Isa::lanes) {
    peaks = larger(load<Floats>(in + i), peaks);
  }
  const float peak = max_lanes(peaks);
  Floats totals = exponential<Isa>(rest - peak);
  for (int i = 0; i < whole; i += Isa::lanes) {
    totals += exponential<Isa>(load<Floats>(in + i) - peak);
  }
  return peak + __builtin_logf(sum_lanes(totals));
}

// Four streams at once keep more reads in flight than one does, with or without prefetch instructions.
template <class Isa>
float sum(const float* in, size_t count) {
  using Floats = typename Isa::Floats;
  Floats sums[4]{};
  for (size_t i = 0; i < count / 4; i += Isa::lanes) {
    for (int stream = 0; stream < 4; ++stream) {
      sums[stream] += load<Floats>(in + stream * (count / 4) + i);
    }
  }
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

}  // namespace sluice::cpu
