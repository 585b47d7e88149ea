// The SIMD loops behind fastpalm.synth. They fuse no multiply-add, so that every instruction set
// gives the bits of the NumPy reference.
#pragma once

#include <cstdint>

#include "dispatch.h"

namespace fastpalm {

constexpr int kWidestVector = 16;

// SplitMix64, as in fastpalm/synth/randomness.py.
constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;

static inline uint64_t mixed(uint64_t z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

static inline uint64_t random_word(uint64_t key, uint64_t index) {
  return mixed(key + (index + 1) * kGamma);
}

// A word holds four draws.
static inline uint16_t random_level(uint64_t key, uint64_t index) {
  return uint16_t(random_word(key, index / 4) >> index % 4 * 16);
}

// Room for a whole number of the widest vectors. Entries that are no vessel start at kNowhere.
struct VesselColumns {
  static constexpr int kMost = 16 * kWidestVector;
  static constexpr float kNowhere = 1e9f;
  float start[3][kMost], way[3][kMost], inverse_square[kMost];
};

// One strand a lane. Row 0 of x and y is given; row i is written after step i.
struct StrandColumns {
  static constexpr int kMostSteps = 400;
  using Row = float[kWidestVector];
  Row coefficients[5], sense, last_x, x[kMostSteps + 1], y[kMostSteps + 1];
  int32_t steps[kWidestVector];
};

// Returns the first of the vessels that pass closest to the point.
FASTPALM_DECLARE(int nearest_vessel(const VesselColumns& vessels, int count, const float* point));

// `normal` is the table of standard normal quantiles.
FASTPALM_DECLARE(void walk_lanes(StrandColumns& strands, int count, uint64_t key,
                                 const float* normal));

// Replaces an image by 1 less its blur both ways. All but the two outer `taps` are alike.
FASTPALM_DECLARE(void blur_and_invert(float* image, int height, int width, const float* taps,
                                      int reach));

}  // namespace fastpalm
