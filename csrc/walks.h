// The fast loop of walkable banks. For *.simd.cpp files alone.
#pragma once

#include "bank.h"
#include "shuffles.h"

namespace fastpalm::FASTPALM_ISA {

constexpr int kPatchLength = kRegisters == 32 ? 4 : 3;
// Whole patches either way round, whose taps about fill the first-level cache.
constexpr int kBlockRows = kRegisters == 32 ? 8 : 12, kBlockColumns = 4 * kPatchLength;
// Room for the widest rows and their padding. Rows of 101 vectors spread over the cache's sets.
constexpr int kWidestWalk = 64, kWalkPitch = 101 * kLanes;
static_assert((kWidestWalk + kPatchLength - 1 + 2 * kLongestWalk) * kLanes <= kWalkPitch);

// Pixels that are a vector each, in rows kWalkPitch apart, with no dilation between their taps.
struct Block {
  const float* x;
  float *out, *index;
  bool indexed;
  int rows, columns;  // the last patches may stick out
};

// Writes each pixel's largest response and, if `indexed`, its direction.
void walk(const Block&, List<float> weights, int directions);

// Offers the sums of a direction that is higher than any before.
[[gnu::always_inline]] inline void keep_larger(Floats sum, Floats direction, float* out,
                                               float* index) {
  const Floats best = in_register(load(out));
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(index, _mm512_cmp_ps_mask(sum, best, _CMP_GT_OQ), direction);
#else
  store(index, max(sum > best ? direction : 0, load(index)));
#endif
  store(out, max(sum, best));
}

}  // namespace fastpalm::FASTPALM_ISA
