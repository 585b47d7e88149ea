// The line ops' entry points. fastpalm/kernels/interface.py says what each one writes.
#pragma once

#include <cstdint>

#include "bank.h"
#include "dispatch.h"

namespace fastpalm {

// The last two are bytes: a grey level stands for value / 255, a direction for itself.
enum class Dtype { float32, float16, bfloat16, grey, direction };

struct Image {
  void* data;  // null for none
  Dtype dtype;
  int64_t batch, channels;
  int height, width;
  int64_t batch_stride, channel_stride, row_stride, column_stride;  // in elements
};

FASTPALM_DECLARE(void filter_max(const Image& x, const Bank&, const Image& out, const Image& index,
                                 int threads));
FASTPALM_DECLARE(void filter_at(const Image& x, const Image& index, const Bank&, const Image& out,
                                int threads));
FASTPALM_DECLARE(void filter_adjoint(const Image& grad, const Image& index, const Bank&,
                                     const Image& out, int threads));
FASTPALM_DECLARE(void enhance(const Image& x, const float* scale, const Bank&, bool dark,
                              const Image& out, const Image& index, int threads));
FASTPALM_DECLARE(void enhance_backward(const Image& grad, const Image& x, const float* scale,
                                       const Image& index, const Bank&, const Image& grad_x,
                                       float* grad_scale, int threads));
FASTPALM_DECLARE(void binarize(const Image& x, int keep, const Image& out, float* threshold,
                               int threads));
// `round_off` is relative to the plane's largest |pixel|.
FASTPALM_DECLARE(void pcem(const Image& x, const Bank&, int keep, float round_off, const Image& out,
                           float* threshold, int threads));

}  // namespace fastpalm
