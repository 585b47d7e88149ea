// The rasterizer: Bézier strokes of degree 1 to 3, drawn as chains of round-ended pieces.
#pragma once

#include <cstdint>

#include "dispatch.h"

namespace fastpalm {

// One image's strokes, and how finely to cut them.
struct Strokes {
  const float* control;  // (count, points, 2)
  const float* widths;
  const float* values;  // null stands for ones
  int64_t count;
  int points;
  double tolerance;
  int most_pieces;
};

struct StrokeGradients {
  float* control;
  float* widths;
  float* values;
};

// Writes rows `top` to `bottom` of an image.
FASTPALM_DECLARE(void draw_rows(const Strokes& strokes, float* image, int width, int top,
                                int bottom));
FASTPALM_DECLARE(void draw_gradients(const Strokes& strokes, const float* grad, int width,
                                     int height, const StrokeGradients& out));

}  // namespace fastpalm
