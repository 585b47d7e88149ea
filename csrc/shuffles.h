// Moves between lanes, and loops over vectors that stay in registers. For *.simd.cpp files alone.
#pragma once

#include <utility>

#include "simd.h"

#define FASTPALM_UNROLL _Pragma("GCC unroll 32")

namespace fastpalm::FASTPALM_ISA {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using LaneSequence = std::make_integer_sequence<int, kLanes>;

// Picks lanes by number, b's following a's.
template <int... kPicks>
inline Floats shuffle(Floats a, Floats b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kPicks...);
#else
  return __builtin_shuffle(a, b, Ints{kPicks...});
#endif
}

// Moves `high` up by kShift lanes, and the top of `low` in below.
template <int kShift, int... kLane>
inline Floats shift_in(Floats low, Floats high, std::integer_sequence<int, kLane...>) {
#ifdef __AVX512F__  // GCC would take a permutation that overwrites its operand
  if constexpr (kShift > 0) {
    return Floats(_mm512_alignr_epi32(__m512i(high), __m512i(low), kLanes - kShift));
  }
#endif
  return shuffle<(kLanes - kShift + kLane)...>(low, high);
}

// Rows 1 or 2 apart are zipped within each four lanes. Rows farther apart are unzipped four lanes
// at a time. Either takes one instruction, with no table of lanes.
constexpr int transposing_pick(int apart, int lane, int second) {
  return apart < 4 ? lane % 2 * kLanes + lane / 4 * 4 + lane % 4 / 2 + 2 * second
                   : lane / 4 * 8 + lane % 4 + 4 * second;
}

template <int kApart, int... kLane>
[[gnu::always_inline]] inline void mix_rows(Floats (&rows)[kLanes],
                                            std::integer_sequence<int, kLane...>) {
  FASTPALM_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i & kApart) continue;
    const Floats a = rows[i], b = rows[i + kApart];
    rows[i] = shuffle<transposing_pick(kApart, kLane, 0)...>(a, b);
    rows[i + kApart] = shuffle<transposing_pick(kApart, kLane, 1)...>(a, b);
  }
}

[[gnu::always_inline]] inline void transpose(Floats (&rows)[kLanes]) {
  mix_rows<2>(rows, LaneSequence{});
  mix_rows<1>(rows, LaneSequence{});
  if constexpr (kLanes > 4) mix_rows<4>(rows, LaneSequence{});
  if constexpr (kLanes > 8) mix_rows<8>(rows, LaneSequence{});
}

// Hides where a pointer or a word came from. Left alone, GCC keeps an address for each unrolled
// load, and reads a word field by field.
template <class T>
inline T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Keeps a loaded vector from being loaded again at each use.
inline Floats in_register(Floats v) {
#ifdef __x86_64__
  asm("" : "+v"(v));
#endif
  return v;
}

// Covers [from, to) by calls of run(count, x) for `count` vectors from x on, `count` being a
// constant of at most kMost. The last vector may stick out.
template <int kMost, class Run>
inline void in_runs(int from, int to, const Run& run) {
  for (; to - from > (kMost - 1) * kLanes; from += kMost * kLanes) {
    run(std::integral_constant<int, kMost>{}, from);
  }
  if constexpr (kMost > 1) in_runs<kMost / 2>(from, to, run);
}

// sums += weight * (the pixels `offset` ahead of `centre` + those as far behind).
template <int kCount>
[[gnu::always_inline]] inline void add_pair(Floats (&sums)[kCount], const float* centre,
                                            int64_t offset, float weight) {
  const float *ahead = opaque(centre + offset), *behind = opaque(centre - offset);
  FASTPALM_UNROLL
  for (int i = 0; i < kCount; ++i) {
    sums[i] = fma(splat(weight), load(ahead + i * kLanes) + load(behind + i * kLanes), sums[i]);
  }
}

}  // namespace fastpalm::FASTPALM_ISA
