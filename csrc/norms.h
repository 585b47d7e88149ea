// GroupNorm, a scale and shift, and SiLU, on one image. fastpalm/ops/norms.py is the definition.
#pragma once

#include <cstdint>

#include "dispatch.h"

namespace fastpalm {

struct NormedMap {
  const void* x;  // (pixels, channels), as are its output and their gradients
  bool bfloat16;  // or else float32
  int64_t pixels;
  int channels, groups;  // the first is a multiple of 16
  const float *scale, *shift;
  float *mean, *gain;  // of each channel's group; the gain is 1 / deviation
};

// Writes the mean and the gain too.
FASTPALM_DECLARE(void normed_silu(const NormedMap&, float epsilon, void* out));
FASTPALM_DECLARE(void normed_silu_backward(const NormedMap&, const void* grad, void* by_x,
                                           float* by_scale, float* by_shift));

}  // namespace fastpalm
