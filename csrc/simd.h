// Vectors as wide as the instruction set, for *.simd.cpp files alone.
//
// They are GCC and Clang vector extensions: arithmetic, comparisons and `mask ? a : b` work lane
// by lane, scalars broadcast, and a cast between vectors keeps the bits.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __x86_64__
// GCC 12 warns of its own intrinsics' unused operands, once for each unrolled call.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// The x86 intrinsic of this name for the vectors' width.
#if defined(__AVX512F__)
#define FASTPALM_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define FASTPALM_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define FASTPALM_X86(name) _mm_##name
#endif

namespace fastpalm::FASTPALM_ISA {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));  // and the masks of comparisons

// Neither loads nor stores need alignment.
template <class Vector = Floats>
inline Vector load(const void* from) {
  Vector v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class Vector>
inline void store(void* to, Vector v) {
  std::memcpy(to, &v, sizeof v);
}

inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat(int32_t value) { return value - Ints{}; }
inline Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }
inline Ints to_ints(Floats v) { return __builtin_convertvector(v, Ints); }

// 0, 1, 2, ...
inline Ints lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers);
}

// For scalars and vectors. Both give b where either is NaN.
template <class T>
inline T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
inline T max(T a, T b) {
  return a > b ? a : b;
}

#ifdef FASTPALM_X86
inline Floats min(Floats a, Floats b) { return FASTPALM_X86(min_ps)(a, b); }
inline Floats max(Floats a, Floats b) { return FASTPALM_X86(max_ps)(a, b); }
#endif

inline Floats abs(Floats v) { return Floats(Ints(v) & INT32_MAX); }
inline Floats nan_if_infinite(Floats v) { return v - v; }  // or else 0

// a * b + c, rounded once where the instruction set can.
inline Floats fma(Floats a, Floats b, Floats c) {
#if defined(__FMA__)
  return FASTPALM_X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

inline Floats sqrt(Floats v) {
#ifdef FASTPALM_X86
  return FASTPALM_X86(sqrt_ps)(v);
#else
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
#endif
}

// Bit i says whether lane i of a comparison holds.
inline unsigned lane_bits(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__m512i(mask));
#elif defined(FASTPALM_X86)
  return FASTPALM_X86(movemask_ps)(Floats(mask));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask[lane] & (1u << lane);
  return bits;
#endif
}

}  // namespace fastpalm::FASTPALM_ISA
