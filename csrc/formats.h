// Vectors of each dtype, to and from floats.
#pragma once

#include "simd.h"

namespace fastpalm::FASTPALM_ISA {

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(kLanes)));

#if defined(__AVX512F__)
inline Words widen(Shorts v) { return Words(_mm512_cvtepu16_epi32(__m256i(v))); }
inline Words widen(Bytes v) { return Words(_mm512_cvtepu8_epi32(__m128i(v))); }
#elif defined(__AVX2__)
inline Words widen(Shorts v) { return Words(_mm256_cvtepu16_epi32(__m128i(v))); }
inline Words widen(Bytes v) { return Words(_mm256_cvtepu8_epi32(_mm_loadu_si64(&v))); }
#else
inline Words widen(Shorts v) { return __builtin_convertvector(v, Words); }
inline Words widen(Bytes v) { return widen(__builtin_convertvector(v, Shorts)); }
#endif
inline Shorts narrow(Words v) { return __builtin_convertvector(v, Shorts); }

// Each format turns a vector of its elements into floats, and back by rounding to nearest even.
struct Float32 {
  using Element = float;
  static Floats decode(const Element* from) { return load(from); }
  static Floats encode(Floats v) { return v; }
};

struct BFloat16 {
  using Element = uint16_t;
  static Floats decode(const Element* from) { return Floats(widen(load<Shorts>(from)) << 16); }
  static Shorts encode(Floats v) {
    const Words bits = Words(v);
    return narrow(v == v ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0);
  }
};

struct Float16 {
  using Element = uint16_t;
#if defined(__AVX512F__)
  static Floats decode(const Element* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
  static __m256i encode(Floats v) { return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#elif defined(__F16C__)
  static Floats decode(const Element* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
  static __m128i encode(Floats v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#else
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static Floats decode(const Element* from) {
    const Words bits = widen(load<Shorts>(from)), size = bits & 0x7fff;
    const Words normal = (size << 13) + (size >= 0x7c00 ? 2 * kRebias : Words{} + kRebias);
    const Words subnormal = Words(to_floats(Ints(size)) * 0x1p-24f);
    return Floats((size < 0x400 ? subnormal : normal) | (bits ^ size) << 16);
  }
  static Shorts encode(Floats v) {
    const Floats size = min(splat(65536.f), abs(v));  // which rounds to infinity
    const Words bits = Words(size);
    const Words normal = (bits - kRebias + 0xfff + (bits >> 13 & 1)) >> 13;
    const Words subnormal = Words(size + 0.5f) - Words(splat(0.5f));  // its last place is 2^-24
    const Words rounded = size < 0x1p-14f ? subnormal : normal;
    return narrow((v == v ? rounded : 0x7e00) | (Words(v) >> 16 & 0x8000));
  }
#endif
};

template <int kDivisor>
struct Byte {
  using Element = uint8_t;
  static Floats decode(const Element* from) {
    return to_floats(Ints(widen(load<Bytes>(from)))) / float(kDivisor);
  }
  static Bytes encode(Floats v) {
    return __builtin_convertvector(narrow(Words(to_ints(v * float(kDivisor)))), Bytes);
  }
};

}  // namespace fastpalm::FASTPALM_ISA
